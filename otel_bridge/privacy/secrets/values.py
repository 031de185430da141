"""This module reads the value at a place in a text, and judges whether it can be a secret."""

import re
from typing import NamedTuple

from otel_bridge.privacy.patterns import LazyPattern
from otel_bridge.privacy.secrets.naming import Secrecy, secrecy_of

MASK = "[masked]"

# A place is the start and the end of a secret in a text.
Place = tuple[int, int]

# A value is judged by its start. Reading all of each value that is then passed over would take quadratic time.
_JUDGED_CHARS = 200

# These say where a value without quotes ends. A quote within a word belongs to it, and an escaped line break does not.
_CHARACTER = r"""\$\{[^}\n]{0,200}+\}|[^\s"'`\\{}]|\\(?![nr"'\r\n])|\\\r?\n(?=\S)|["'`](?=\w)|[{}]"""
WORD = LazyPattern(rf"(?:{_CHARACTER})++")
QUERY_VALUE = LazyPattern(rf"(?:(?!&)(?:{_CHARACTER}))++")
FIELD = LazyPattern(rf"\{{[^}}\n]{{1,100}}\}}(?=;)|[^\n;\"'\\]{{1,100}}(?=;)|(?:{_CHARACTER})++")
LINE = LazyPattern(rf"(?:{_CHARACTER}|[ \t]++(?!#|//|\Z)(?={_CHARACTER}))++")
ELEMENT = LazyPattern(r"(?<=CDATA\[)[^\]]++|[^<\n]++(?=\s*+</)")

# Each group is the inside of one kind of quotes. A string that was cut short ends with its line.
_QUOTED = LazyPattern(
    r"""(?:[bfruLN@]|u8)?(?:
        \"\"\"(?P<a>(?s:.)*?)\"\"\" | '''(?P<b>(?s:.)*?)'''
      | \\"(?P<c>[^"\n]*?)\\" | \\'(?P<d>[^'\n]*?)\\'
      | "(?P<e>(?:[^"\\\n]|\\(?s:.))*+)"? | \$?'(?P<f>(?:[^'\\\n]|\\'(?=\w)|\\|''(?=\w))*+)'?
      | `(?P<g>[^`\n]*+)` | [“‘](?P<h>[^“‘”’\n]*+)[”’]
    )""",
    re.VERBOSE,
)
_CLOSING_PUNCTUATION = ",;)]}"

# These stand where a secret would: variables, templates, blanks, switches, and the file or URL that holds it.
_PLACEHOLDER = LazyPattern(
    r"""(?i:(?:bearer|basic|token)(?:\s+|\Z))?(?:
        \Z | \[masked\]? | \$\{\{.* | \$\(.* | \{\{.* | <%.* | \#\{.* | <[\w /|.-]*>? | %\(\w+\)s?
      | \$\{[\w.]+(?::?[-?]|:\?.*|:-\$.*)?\}?
      | \$(?:[A-Z_][A-Z0-9_]*|[a-z_][A-Za-z_]*(?:(?:[.:]|->)\w+)*|\d)
      | (?:\{[A-Za-z_ ]*+(?:\d*+[.(\[][^}]*+|![rs])?+\}?+\W?+)++
      | %[A-Za-z_]+% | %[svrq] | \W+ | [xX]+ | \w{0,8}[_-]?(?:\.\.\.|…|\*{3,}|x{5,})
      | (?i:\[?(?:redacted|filtered|hidden)\]? | your[ _-][a-z _-]+)
      | (?i:null|none|nil|undefined|true|false|yes|no|on|off)
      | (?i:required|optional|include|omit|same-origin|inherit|read|write)
      | (?:~|\.\.?|\$\{?\w+\}?)/[\w./-]* | /(?:[a-z]+|Users)(?:/[\w.@-]*)* | [A-Z]:\\[\w\\. -]*
      | [\w./-]+\.(?:pem|key|crt|p12|json|txt|ya?ml|env) | (?:https?|file|op)://[^@?]* | arn:aws:.*
    )""",
    re.VERBOSE,
)
_NUMBER = LazyPattern(r"0x[\dA-Fa-f]{1,8}|[-+^~]?(?:\d{1,7}|\d[\d.,_]*[.,_]\d+)(?:e-?\d+)?(?:[a-zA-Z]{1,2}|%)?")
_UUID = LazyPattern(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_UNBROKEN = re.compile(r"[A-Za-z0-9+/]{10,}")
_LETTER_THEN_DIGIT = re.compile(r"[A-Za-z]\d")
_CHANGE_OF_CASE = re.compile(r"[a-z][A-Z]")
_DIGIT_OR_SYMBOL = LazyPattern(r"[A-Za-z][_.-]?\d|\d[A-Za-z]|\w[!@#$%^&*]+\w")
# Sentences about secrets are full of words with digits that are no secrets.
_TECHNICAL_WORD = LazyPattern(
    r"(?i:(?:sha|md|base|utf|oauth|argon|pbkdf|aes|rsa|ed|[hre]s|x|u?int|rfc|ipv|v|python|pkcs|latin)[-#]?\d[\d.]*(?:id)?"
    r"(?:[-_][a-z]+\d*)*|\d+-?[a-z]+|[\w./-]+\.[a-z]{1,4}(?::\d+)*|[a-z-]+-\d+|[\w/-]+@\d[\d.]*|0x[\da-f]{1,8})"
    r"|\*?[\w.]+[(\[].*|[A-Z\d]+(?:_[A-Z\d]+)+"
)
# This is a word with small letters, capitals and digits. Hashes lack one of the three, and ids have a known prefix.
_MIXED_WORD = LazyPattern(
    r"""(?<![^\s"'`=:>(,])(?!(?:toolu|msg|req|call|resp|sha\d+|chatcmpl)[_-])"""
    r"(?=[\w+/!@#$%^&*-]*?[a-z])(?=[\w+/!@#$%^&*-]*?[A-Z])(?=[\w+/!@#$%^&*-]*?\d)"
    r"""[\w+/!@#$%^&*-]{8,}+=*+(?![^\s"'`<),;.}\]\\]|\.\w)"""
)
_has_digit = re.compile(r"\d").search
# Names in programs have their digits inside, as in `Argon2Hasher`, and passwords mostly at the end.
_is_identifier = re.compile(r"[\w/-]*(?:[A-Za-z]|[_/]\w*|(?<![\d])(?:8|16|32|64|128|256|512|2))").fullmatch
# A name speaks for this many characters after it, on its own line and the next.
_NEARBY_CHARS = 120
_MIN_CHOSEN_CHARS = 6
_MIN_GENERATED_CHARS = 12


class Literal(NamedTuple):
    """A literal is a value as it stands in a text, without its quotes. `text` is the start, by which it is judged."""

    start: int
    end: int
    text: str
    unquoted_form: LazyPattern | None

    @property
    def is_quoted(self) -> bool:
        return self.unquoted_form is None

    def place_in(self, text: str) -> Place:
        """Return the place of the whole value, of which only the start may have been read."""
        if self.unquoted_form is None or self.end - self.start < _JUDGED_CHARS // 2:
            return self.start, self.end
        whole = self.unquoted_form.match(text, self.start)
        return whole.span() if whole else (self.start, self.end)


def read_literal(text: str, position: int, unquoted_form: LazyPattern = WORD) -> Literal | None:
    """Read the value that starts at `position`. If it has no quotes, `unquoted_form` says where it ends."""
    if quoted := _QUOTED.match(text, position):
        start, end = quoted.span(quoted.lastindex or 0)
        return Literal(start, end, text[start : min(end, start + _JUDGED_CHARS)], None)
    match = unquoted_form.match(text, position, position + _JUDGED_CHARS)
    if match is None:
        return None
    value = match[0].rstrip(_CLOSING_PUNCTUATION)
    if match[0].startswith("}", len(value)) and "{" in value:
        value += "}"
    return Literal(position, position + len(value), value, unquoted_form)


def find_nearby(text: str, position: int, secrecy: Secrecy) -> Place | None:
    """Return the place of a word soon after a name that can hardly be anything but its secret, in whatever syntax."""
    nearby = "\n".join(text[position : position + _NEARBY_CHARS].split("\n", 2)[:2])
    if not _has_digit(nearby):
        return None
    for match in _MIXED_WORD.finditer(nearby):
        word = match[0]
        is_password = secrecy is Secrecy.PASSWORD and _looks_chosen(word) and not _is_identifier(word)
        if (is_password or _looks_generated(word)) and not _PLACEHOLDER.fullmatch(word):
            start = position + match.start()
            cut_word = WORD.match(text, start) if match.end() == _NEARBY_CHARS else None
            return start, cut_word.end() if cut_word else position + match.end()
    return None


def holds_a_secret(name: str, value: object) -> bool:
    """Tell whether the value under a key of a mapping is a secret as a whole."""
    secrecy = secrecy_of(name)
    if not secrecy or not value or value is True:
        return False
    if isinstance(value, str | int | float):
        return is_secret(str(value)[:_JUDGED_CHARS], secrecy)
    return secrecy >= Secrecy.CREDENTIAL


def is_secret(value: str, secrecy: Secrecy) -> bool:
    """Tell whether a value looks enough like a secret, for a name of this secrecy."""
    if secrecy is Secrecy.PASSWORD:
        fits = True
    elif secrecy is Secrecy.CREDENTIAL:
        fits = not _NUMBER.fullmatch(value)
    elif secrecy is Secrecy.LIKELY:
        fits = _looks_chosen(value) or _looks_generated(value)
    else:
        fits = secrecy is Secrecy.POSSIBLE and _looks_generated(value) and not _UUID.fullmatch(value)
    return fits and not _PLACEHOLDER.fullmatch(value.strip())


def _looks_chosen(value: str) -> bool:
    """Tell whether a value is like a password that a person made up, and unlike a word."""
    if len(value) < _MIN_CHOSEN_CHARS or " " in value:
        return False
    return _DIGIT_OR_SYMBOL.search(value) is not None and not _TECHNICAL_WORD.fullmatch(value.rstrip(".:"))


def _looks_generated(value: str) -> bool:
    """Tell whether a value has a long part in which digits, or capitals, are strewn among the letters."""
    if len(value) < _MIN_GENERATED_CHARS or " " in value or "(" in value:
        return False
    for part in _UNBROKEN.findall(value):
        if len(_LETTER_THEN_DIGIT.findall(part)) >= 3 or len(_CHANGE_OF_CASE.findall(part)) * 4 > len(part):
            return True
    return False
