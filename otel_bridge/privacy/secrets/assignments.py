"""These secrets are known by a name that stands before them: in a shell, a program, a settings file or a sentence."""

import re
import string
from collections.abc import Iterator
from typing import NamedTuple

from otel_bridge.privacy.patterns import LazyPattern
from otel_bridge.privacy.secrets import values
from otel_bridge.privacy.secrets.lookalikes import is_code, is_plain_password, is_prose
from otel_bridge.privacy.secrets.naming import STEMS, Secrecy, secrecy_of
from otel_bridge.privacy.secrets.values import Literal, Place, find_nearby, is_secret, read_literal

_STEM_AND_REST = re.compile(rf"(?:{STEMS})[\w-]*+(?:\.[\w-]++)*+")
_NAME_CHARACTERS = string.ascii_letters + string.digits + "_.-"
# This much of a line is read backwards from a stem, for the start of the name and for what introduces it.
_CHARS_BEFORE = 100

_SPACE = r"(?:[ \t]|[\\`]\r?\n){0,200}+"
_NAME_END = r"""(?:\\?["'`]|\*\*)?(?:\[\d*\]|[\])])?"""
_TYPE = r"(?:\??:[ ]?[&\w\[][\w\[\]<>.|&' ?]{0,40}?|[ ](?:As[ ])?(?i:string|text|n?varchar\(\d+\)))"
# A value may stand alone on the next line, where a key or a statement would have more than one word.
_NEXT_LINE = (
    r"""(?:\(?\r?\n[ \t]{1,200}+(?:-[ ])?"""
    r"""(?=["'](?![^\n]{0,100}["'][ ]?:)|(?=[^\s:(]{0,100}\d)[^\s:(]{6,200}+(?:\r?\n|\Z)))?"""
)
# A literal may be wrapped in a list or in a constructor that only converts it.
_WRAPPER = (
    r"""(?:(?:\[\s{0,40}|(?:new[ ])?"""
    r"""(?:\[\]byte|Some|String(?:::from)?|Secret\w*(?:::new)?|Buffer\.from|sensitive|crypt)\("""
    r"""|Field\((?:default=)?)"""
    r"""(?=b?\\?["']))?"""
)
_VALUE_LABEL = r"(?i:(?:parameter)?value|default|content(?==)|body|secret-string)"
# Each group is one way to lead from the end of a name to its value.
_SYNTAX = LazyPattern(
    rf"""
      (?P<block>["']?:[ ]{{1,8}}[|>][+-]?[ ]{{0,8}}\r?\n(?P<indent>[ \t]++)
        | [ ]{{0,40}}=[ ]?<<[-~]?["']?(?P<delimiter>\w{{1,40}})["']?\r?\n)
    | (?P<pair>\\?["']?[\s,{{:\\-]{{1,200}}+
        (?:["']?(?i:type|description|sensitive)\b[^\n,]{{0,80}}?[\s,\\-]{{1,200}}+){{0,3}}?
        \\?["']?{_VALUE_LABEL}\\?["']?(?:[ ]{{0,40}}[:=][ ]{{0,8}}|(?<=--value)[ ]|(?<=--body)[ ]|(?<=-string)[ ]))
    | (?P<element></\w{{1,20}}>\s{{0,200}}+<(?:string|value)>
        | ["']?(?:[ ][\w:]{{1,40}}="[^"\n]{{0,200}}")*+>\s{{0,40}}+(?:<!\[CDATA\[)?(?!<))
    | (?P<literal>{_NAME_END}[ ]{{0,8}}(?:[=!]==?|\|\|=?|\?\?|or[ ]|\(|\.equals\()[ ]{{0,8}}(?=b?\\?["']))
    | (?P<assignment>{_NAME_END}(?:{_TYPE}(?=[ ]=[ ]|=["']))?{_SPACE}
        (?P<operator>:=|=>|\?=|<-|(?<=[ ])->|:-(?=\S)|=(?![=~])|:(?![:?]|//)|：|%3[Dd])(?:\*\*(?=[ ]))?{_SPACE}
        (?:!!\w+[ ])?{_NEXT_LINE}{_WRAPPER})
    | (?P<argument>\\?["'],\s{{0,40}}+(?:default=)?(?=\\?["']))
    | (?P<cell>[`*]{{0,2}}[ ]{{1,80}}+[|│][ ]{{1,80}}+)
    | (?P<sentence>(?:[ ][a-z]{{2,12}}ed)?(?:[ ](?:for|of|on|to)(?:[ ][\w@./'-]{{1,40}}){{1,4}}?)?
        (?:[ ](?:is|was|to|be|should[ ]be|will[ ]be)(?:[ ](?:now|still|just|set[ ]to))?:?|:|'s)\s{{1,8}}+)
    | (?P<space>["']?(?=[ \t]){_SPACE})
    """,
    re.VERBOSE,
)
# After one of these commands, a space is all that parts a name from its value.
_SETTER = LazyPattern(
    r"""(?:\b(?:set|setx|setenv|SetEnv|ENV|define|config)(?: -{1,2}\w+)* |\blogin \S+\s+)[\S]{0,60}\Z"""
)
_DIRECTIVES = ("requirepass", "masterauth", "rootpw", "bindpw", "auth_pass")
_HEADERS = ("authorization", "cookie")
_HEADER_VALUE = LazyPattern(r"(?i:bearer|basic|token|digest|negotiate|ntlm|api-?key|bot|oauth|aws4\S*) |[\w.-]+=")
# An environment file may hold a phrase without quotes. In a shell, the words after the first would be a command.
_PHRASE = LazyPattern(
    r"[A-Za-z]+(?! (?:npm|npx|yarn|make|go|cargo|python3?|node|docker|psql|mysql|rails|bundle|git|uv)\b)"
    r"(?: [\w!]+){2,24}(?=\r?\n|\Z)"
)
_AFTER_CLOSING_QUOTE = LazyPattern(r"""\\?["'`](?:[\s),;\]}]|[+.%] ?[\s$]|\Z)""")
_BLOCK_LINE = re.compile(r"([ \t]*+)([^\n]*+)\n?")


class _Name(NamedTuple):
    """This is a name that speaks of a secret, with what stands before it on its line."""

    text: str
    before: str
    secrecy: Secrecy

    @property
    def starts_line(self) -> bool:
        return not self.before.strip(" \t-+>#*0123456789→")

    @property
    def is_flag(self) -> bool:
        return self.text.startswith("-")


def find_assignments(text: str, lowered: str) -> Iterator[Place]:
    """Yield the place of each value whose name makes it a secret. `lowered` is the text in lower case."""
    position = 0
    while stem := _STEM_AND_REST.search(lowered, position):
        position = stem.end()
        name = _read_name(text, stem.start(), position)
        if not name.secrecy:
            continue
        syntax = _SYNTAX.match(text, position)
        place = _find_value(text, name, syntax) if syntax else None
        if place is None and name.secrecy >= Secrecy.LIKELY and name.text.lower() != "pass":
            place = find_nearby(text, position, name.secrecy)
        if place:
            yield place
            position = place[1]


def _read_name(text: str, stem_start: int, end: int) -> _Name:
    line = text[max(stem_start - _CHARS_BEFORE, 0) : stem_start].rpartition("\n")[2].rpartition("\\n")[2]
    before = line.rstrip(_NAME_CHARACTERS)
    name = line[len(before) :] + text[stem_start:end]
    if before.endswith(" ") and name.lower() in ("key", "token", "pass"):
        # People write "API key" and "next token" as two words.
        word_before = before[:-1].rpartition(" ")[2]
        if word_before.isalpha():
            return _Name(name, before, secrecy_of(f"{word_before} {name}"))
    return _Name(name, before, secrecy_of(name))


def _find_value(text: str, name: _Name, syntax: re.Match[str]) -> Place | None:
    kind = syntax.lastgroup
    if kind == "block":
        return _block(text, syntax) if name.secrecy >= Secrecy.LIKELY else None
    if kind == "assignment":
        value = _assigned_value(text, name, syntax)
    elif kind == "element":
        value = _element_value(text, name, syntax.end())
    else:
        value = read_literal(text, syntax.end())
        if value and not _is_secret_after(text, name, kind, value):
            value = None
    return value.place_in(text) if value else None


def _block(text: str, syntax: re.Match[str]) -> Place:
    """Return the place of a YAML block, which ends with its indentation, or of a here-document."""
    indent = syntax["indent"] or ""
    start = syntax.end()
    end = start
    for line in _BLOCK_LINE.finditer(text, start - len(indent)):
        if not line[1].startswith(indent) or line[2].strip() == syntax["delimiter"]:
            break
        end = line.end(2)
    return start, end


def _element_value(text: str, name: _Name, position: int) -> Literal | None:
    value = read_literal(text, position, values.ELEMENT)
    if value and "<" in name.before and is_secret(value.text, name.secrecy) and not is_prose(value.text):
        # `<label for="password">Password</label>` names a field, and does not fill it.
        is_caption = name.before.endswith(('"', "'")) and value.text.istitle() and value.text.strip(": ").isalpha()
        return None if is_caption else value
    return None


def _assigned_value(text: str, name: _Name, syntax: re.Match[str]) -> Literal | None:
    position = syntax.end()
    if _closes_a_string(text, name, syntax):
        return None
    is_tight = syntax[0] == "="
    value = read_literal(text, position, _unquoted_form(text, name, syntax))
    if value is None:
        return None

    secrecy = name.secrecy
    is_setting = is_tight and (name.text.isupper() or name.is_flag or name.before.endswith((";", "?", "&")))
    if is_setting and secrecy is Secrecy.LIKELY and len(value.text) >= 16:
        secrecy = Secrecy.CREDENTIAL
    if syntax["operator"] == ":" and name.text == "PASS":
        secrecy = Secrecy.POSSIBLE  # This is a line of a test report.
    elif syntax["operator"] == ":" and name.before.endswith("/"):
        secrecy = min(secrecy, Secrecy.LIKELY)  # This is a path before a message.
    if not is_secret(value.text, secrecy):
        return None
    if value.is_quoted:
        return value if is_setting or not _is_description(value.text, name) else None
    if is_setting or (value.unquoted_form is values.LINE and _HEADER_VALUE.match(value.text)):
        return value

    rest = text[position : position + _CHARS_BEFORE].partition("\n")[0]
    if is_code(name.text, syntax[0], rest) or (not is_tight and is_prose(rest, is_whole_line=name.starts_line)):
        return None
    return value


def _is_description(value: str, name: _Name) -> bool:
    """Tell whether a quoted value is a message, or the name of a variable that holds the secret."""
    if name.secrecy is Secrecy.PASSWORD:
        return _is_caption(value)
    is_variable = value.isupper() and value.replace("_", "").isalpha() and secrecy_of(value) > Secrecy.NONE
    return is_variable or value == name.text or (is_prose(value) and not any(map(str.isdigit, value)))


def _is_caption(value: str) -> bool:
    """Tell whether a quoted value speaks of a secret, as in `"password": "Enter your password"`."""
    return is_prose(value) and secrecy_of(value) > Secrecy.NONE


def _closes_a_string(text: str, name: _Name, syntax: re.Match[str]) -> bool:
    """Tell whether the quote after a name ends a string that holds the name, as in `input("Password: ")`."""
    closing = _AFTER_CLOSING_QUOTE.match(text, syntax.end())
    if closing is None:
        return False
    quote = closing[0].lstrip("\\")[0]
    return (name.before + syntax[0]).count(quote) % 2 == 1


def _unquoted_form(text: str, name: _Name, syntax: re.Match[str]) -> LazyPattern:
    """Choose where a value without quotes ends, by the syntax that the name is part of."""
    if name.before.endswith(("?", "&")):
        return values.QUERY_VALUE
    if name.before.endswith(";"):
        return values.FIELD
    if name.text.lower().endswith(_HEADERS):
        return values.LINE
    if syntax[0] != "=":
        return values.LINE if name.starts_line else values.WORD
    if name.before.endswith(('"', "'")) and name.secrecy is Secrecy.PASSWORD:
        return values.LINE
    if not name.before and not name.is_flag and _PHRASE.match(text, syntax.end()):
        return values.LINE
    return values.WORD


def _is_secret_after(text: str, name: _Name, kind: str | None, value: Literal) -> bool:
    """Judge a value that no operator assigns. Most of these syntaxes also join harmless words, so they need more."""
    if value.text.startswith(("-", "*")) and not value.is_quoted:
        return False
    if _surely_leads_to_value(text, name, kind, value):
        return is_secret(value.text, name.secrecy) and not _is_caption(value.text)
    if kind in ("argument", "literal") and secrecy_of(value.text):
        return False  # This is one more name in a list of names.
    if kind == "sentence" and name.text == "key" and "my " in name.before.lower():
        return is_secret(value.text, Secrecy.LIKELY)
    if name.text.lower() == "pass" or (kind == "argument" and "(" not in name.before):
        return is_secret(value.text, Secrecy.POSSIBLE)
    is_everyday_word = name.text.isalpha() and name.secrecy is not Secrecy.PASSWORD and not name.before.endswith("api ")
    if kind == "sentence" or value.is_quoted or not is_everyday_word:
        return is_secret(value.text, min(name.secrecy, Secrecy.LIKELY))
    return is_secret(value.text, Secrecy.POSSIBLE)


def _surely_leads_to_value(text: str, name: _Name, kind: str | None, value: Literal) -> bool:
    if kind == "pair":
        return True
    if kind == "literal":
        return (name.secrecy is Secrecy.PASSWORD and not secrecy_of(value.text)) or name.text.isupper()
    if kind == "argument":
        is_first_argument = name.before.rstrip("\\\"'").endswith("(")
        return name.is_flag or (is_first_argument and not name.text.islower() and not value.text.isupper())
    if kind == "sentence":
        is_whole = value.is_quoted or is_plain_password(text[value.start : value.start + _CHARS_BEFORE])
        return name.secrecy is Secrecy.PASSWORD and is_whole and name.text.lower() != "pass"
    if kind != "space":
        return False
    if name.is_flag or name.text in _DIRECTIVES:
        return value.is_quoted or not is_prose(f"{value.text} ")
    if value.is_quoted:
        is_password = name.secrecy is Secrecy.PASSWORD and name.text.lower() != "pass"
        return is_password and not _AFTER_CLOSING_QUOTE.match(text, value.start - 1)
    is_word = name.text.isalpha() and name.text.islower() and "login " not in name.before
    return not is_word and _SETTER.search(name.before) is not None and not is_prose(f"{value.text} ")
