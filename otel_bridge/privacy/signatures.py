"""A function's signature in a form that may leave at every content level."""

import re
from collections.abc import Iterable, Iterator

from otel_bridge.privacy.secrets import names_a_secret

_MOST_CHARS = 20_000  # of which 1,000 are kept; pydantic's metadata takes hundreds for each parameter
_ANNOTATED = "Annotated["
_PIECE = re.compile(r"""'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|->|\bAnnotated\[|.""", re.DOTALL)
_PARAMETER = re.compile(r"\s*(\*{0,2}\w+|[*/])\s*(:[^=]*)?(=.*)?", re.DOTALL)
_MODULE_PATH = re.compile(r"(?:\b[A-Za-z_]\w*+\.|<locals>\.)(?=[A-Za-z_<])")


def tidy_signature(signature: str) -> str:
    """`(a: pkg.A, b: int = 3) -> pkg.B` becomes `(a: A, b: int = ...) -> B`. A default value may be a secret."""
    parts = [""]
    depth = 0
    pieces = _without_metadata(_PIECE.findall(signature[:_MOST_CHARS].partition("(")[2]))
    for piece in pieces:
        depth += (piece in "([{<") - (piece in ")]}>")
        if depth < 0:
            break
        if piece == "," and not depth:
            parts.append("")
        else:
            parts[-1] += "\0" if piece == "=" and depth else piece  # not the one before a default
    returns = "".join(pieces).strip()
    text = f"({', '.join(filter(None, map(_parameter, parts)))})" + (f" {returns}" if returns.startswith("->") else "")
    return _MODULE_PATH.sub("", text).replace("\0", "=")


def _without_metadata(pieces: Iterable[str]) -> Iterator[str]:
    """`Annotated[int, Field(default=3)]` becomes `int`."""
    brackets: list[str] = []  # those that are open; a comma stands for an `Annotated[` whose metadata has begun
    for piece in pieces:
        is_shown = "," not in brackets
        if piece == _ANNOTATED or piece in "([{":
            brackets.append(piece)
            is_shown &= piece != _ANNOTATED
        elif piece in ")]}" and brackets:
            is_shown &= brackets.pop() != _ANNOTATED
        elif piece == "," and brackets[-1:] == [_ANNOTATED]:
            brackets[-1] = ","
            is_shown = False
        if is_shown:
            yield piece


def _parameter(text: str) -> str:
    match = _PARAMETER.fullmatch(text)
    if match is None:
        return ""
    if names_a_secret(match[1]):  # masking would take the type in `token: str` for its value
        return match[1]
    return match[1] + (match[2] or "").rstrip() + (" = ..." if match[3] else "")
