"""What follows a secret's name is often no value, but an expression of a program or the rest of a sentence."""

from otel_bridge.privacy.patterns import LazyPattern
from otel_bridge.privacy.secrets.naming import Secrecy, secrecy_of, word_set
from otel_bridge.privacy.secrets.values import is_secret

_EXPRESSION = LazyPattern(r"[&*!@:(\[{]{0,3}(?P<name>[A-Za-z_]\w*+(?:(?:\??\.|::|->)[A-Za-z_]\w*+)*+)(?P<rest>.*)")
_KEYWORDS = word_set(
    "str string int bool boolean bytes number any object dict list float text char varchar await new lambda"
    " function async not self this typeof if match yield fn none null nil true false undefined secretstr secretbytes"
    " uuid"
)
_MIN_TOKEN_CHARS = 16
_CALL = LazyPattern(r"!?\(|\[|<[A-Za-z]")
_OPERATOR = LazyPattern(r" (?:[-+*/%|=?]|\|\||&&|\?\?|[=!]==?|or|and|if|as|in|for) ")
_END_OF_EXPRESSION = LazyPattern(r"!?(?:[,;)]| ?[}{])(?:[\s,;:)]|\Z)")
_PLAIN_WORDS = LazyPattern(r"[(\[]?[A-Za-z][A-Za-z']*[.,:)]? ")
_COMMON_WORDS = word_set(
    "a an the this that these it its is are was be been to of for from in on at by with and or not no if when as"
    " you your we must should can cannot may will has have use used see set please enter invalid expired missing"
    " required optional incorrect wrong failed error expected empty unknown denied found too option flag argument"
    " instead updated changed command permission"
)
_LAST_WORD = LazyPattern(r"([a-z]{7,})(?:[.,]?(?:\r?\n|\Z)|[.,] )")
_ADJECTIVE_ENDINGS = tuple(
    word_set("ed ing ble ly al ive ent ant ary ory ous ect ure own ten den ate ong ext lid ic ault")
)


def is_code(name: str, operator: str, rest: str) -> bool:
    """Tell whether `rest`, which is the line after a name and an operator, starts with a variable, a type or a call."""
    expression = _EXPRESSION.match(rest)
    if expression is None:
        return rest[:2].strip() in ("{", "[", "(", "()", "{}", "[]", '{"', "{'", "[{", "!")
    word = expression["name"]
    after = expression["rest"]
    if is_secret(word, Secrecy.POSSIBLE):
        return False
    if _CALL.match(after):
        return after.endswith(("(", "[", ",", "{")) or any(bracket in after for bracket in ")]>")
    if after[:1] not in " \r,;:)]}!?\\\"'`" or is_secret(word + after.partition(" ")[0], Secrecy.LIKELY):
        return False
    if word.lower() in _KEYWORDS or "." in word or "::" in word or "->" in word or _OPERATOR.match(after):
        return True
    if _END_OF_EXPRESSION.match(after):
        return operator != "=" or "_" in word or secrecy_of(word) > Secrecy.NONE
    return _is_variable(word, name, operator)


def is_prose(rest: str, is_whole_line: bool = True) -> bool:
    """Tell whether `rest` reads as a sentence. On a line of its own, plain words may also be a passphrase."""
    if not _PLAIN_WORDS.match(rest):
        return rest.strip().lower() in _COMMON_WORDS
    words = [word.strip(".,:()[]") for word in rest.lower().split()]
    if is_whole_line:
        return not _COMMON_WORDS.isdisjoint(words) and not any(
            is_secret(word, Secrecy.POSSIBLE) for word in rest.split()
        )
    return not _COMMON_WORDS.isdisjoint(words[:1]) or words[0].endswith(_ADJECTIVE_ENDINGS)


def is_plain_password(rest: str) -> bool:
    """Tell whether the words after "the password is" are one that ends the sentence and describes nothing."""
    match = _LAST_WORD.match(rest)
    return match is not None and not match[1].endswith(_ADJECTIVE_ENDINGS) and match[1] not in _COMMON_WORDS


def _is_variable(word: str, name: str, operator: str) -> bool:
    """Judge a lone word at the end of a line, which a program and a settings file write alike."""
    if ":" in operator and "=" not in operator:
        return word.isupper() and "_" in word
    is_named_alike = word.lower().lstrip("_") == name.lower().rpartition(".")[2].lstrip("_")
    if is_named_alike or "self." in name:
        return True
    if operator == "=":
        return False
    is_compound = "_" in word or not (word.islower() or word.istitle())
    # Parsers assign tokens all the time, and a token that opens something is hardly ever a short word.
    is_parsed = name.lower().endswith("token") and len(word) < _MIN_TOKEN_CHARS
    return is_parsed or (is_compound and secrecy_of(word) > Secrecy.NONE)
