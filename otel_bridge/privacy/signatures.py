"""A function's signature is reduced here to a form that may leave at every content level."""

import re
from collections.abc import Iterable, Iterator

from otel_bridge.privacy.secrets import names_a_secret

# A label keeps 1,000 characters, but pydantic's metadata takes hundreds for each parameter before it is removed.
_MAX_CHARS_READ = 20_000
_ANNOTATED = "Annotated["
# A token is a quoted string, an arrow, the start of an `Annotated`, or any single character.
_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|->|\bAnnotated\[|.""", re.DOTALL)
_NAME_AND_ANNOTATION = re.compile(r"\s*(\*{0,2}\w+|[*/])\s*(:.*)?", re.DOTALL)
_MODULE_PATH = re.compile(r"(?:\b[A-Za-z_]\w*+\.|<locals>\.)(?=[A-Za-z_<])")


def tidy_signature(signature: str) -> str:
    """Turn `(a: pkg.A, b: int = 3) -> pkg.B` into `(a: A, b: int = ...) -> B`. A default value may be a secret."""
    after_parenthesis = signature[:_MAX_CHARS_READ].partition("(")[2]
    tokens = _without_metadata(_TOKEN.findall(after_parenthesis))

    parameters = []
    for declaration, has_default in _read_parameters(tokens):
        if parameter := _tidy_parameter(declaration, has_default):
            parameters.append(parameter)
    text = f"({', '.join(parameters)})"

    rest = "".join(tokens).strip()
    if rest.startswith("->"):
        text += f" {rest}"
    return _MODULE_PATH.sub("", text)


def _read_parameters(tokens: Iterator[str]) -> Iterator[tuple[str, bool]]:
    """Read up to the closing parenthesis. Yield each parameter without its default, and whether it had one."""
    declaration = ""
    has_default = False
    depth = 0
    for token in tokens:
        if token in "([{<":
            depth += 1
        elif token in ")]}>":
            depth -= 1
        if depth < 0:
            break

        if depth == 0 and token == ",":
            yield declaration, has_default
            declaration = ""
            has_default = False
        elif depth == 0 and token == "=":
            has_default = True
        elif has_default:
            continue
        elif token != "=" and "=" in token:
            # An annotation in quotes can hold a default too, as in `Field(default=...)`.
            declaration += token.partition("=")[0]
            has_default = True
        else:
            declaration += token
    yield declaration, has_default


def _without_metadata(tokens: Iterable[str]) -> Iterator[str]:
    """Turn the tokens of `Annotated[int, Field(default=3)]` into those of `int`."""
    open_brackets: list[str] = []
    metadata_depth = None  # While metadata is skipped, this is the number of brackets that were open at its start.
    for token in tokens:
        is_in_annotated = open_brackets[-1:] == [_ANNOTATED]
        is_shown = metadata_depth is None
        if token == _ANNOTATED:
            open_brackets.append(token)
            is_shown = False
        elif token in "([{":
            open_brackets.append(token)
        elif token in ")]}" and open_brackets:
            if len(open_brackets) == metadata_depth:
                metadata_depth = None
            open_brackets.pop()
            is_shown = is_shown and not is_in_annotated
        elif token == "," and is_in_annotated and metadata_depth is None:
            metadata_depth = len(open_brackets)
            is_shown = False
        if is_shown:
            yield token


def _tidy_parameter(declaration: str, has_default: bool) -> str:
    match = _NAME_AND_ANNOTATION.fullmatch(declaration)
    if match is None:
        return ""
    name = match[1]
    if names_a_secret(name):
        return name  # Masking would take the type in `token: str` for its value.
    annotation = (match[2] or "").rstrip()
    default = " = ..." if has_default else ""
    return name + annotation + default
