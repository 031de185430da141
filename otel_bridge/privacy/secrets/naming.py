"""This module says how surely the name of a variable, flag, key or header means that its value is a secret."""

import re
from enum import IntEnum
from functools import lru_cache


class Secrecy(IntEnum):
    """The higher a name's secrecy is, the less its value has to look like a secret."""

    NONE = 0
    POSSIBLE = 1  # `key`: the value must look generated.
    LIKELY = 2  # `MAPS_KEY`: the value must not look like a word.
    CREDENTIAL = 3  # `api_key`: any value but a number is one.
    PASSWORD = 4  # `db_password`: any value is one.


# Every name with a secrecy holds one of these, so a search for names can start from them.
STEMS = (
    "pass|pw|psk|pin|pat|secret|token|key|cred|auth|cookie|conn|salt|pepper|sig|sess|hmac|jwt|bearer|licen|mnemonic"
    "|seed|contrase|secure|sonar"
)

# Names repeat, and a program or a log has a few hundred that hold a stem.
_MAX_CACHED_NAMES = 4096
_MAX_NAME_CHARS = 200
# A name that goes on for longer after its secret word is about something else.
_MAX_WORDS_OF_ENDING = 2
_WORD = re.compile(r"[A-Z]+(?![a-zñ])|[A-Z]?[a-zñ]+")


def word_set(text: str) -> frozenset[str]:
    """Return the words of a text, which is the easiest way to read a long list of them."""
    return frozenset(text.split())


_PASSWORD_ENDINGS = ("password", "passwd", "passphrase", "passcode", "passwort", "pwd", "contraseña", "contrasena")
_CREDENTIAL_ENDINGS = ("secret", "token", "credential", "credentials", "connectionstring")
_WORDS = {
    **dict.fromkeys(word_set("pw rootpw bindpw psk mnemonic"), Secrecy.PASSWORD),
    **dict.fromkeys(word_set("authorization cookie creds masterauth"), Secrecy.CREDENTIAL),
    **dict.fromkeys(word_set("auth passwords pepper salt jwt bearer hmac"), Secrecy.LIKELY),
    **dict.fromkeys(
        word_set("keys tokens secrets cookies pat sig signature signing license licence"), Secrecy.POSSIBLE
    ),
    **dict.fromkeys(word_set("sessionid jsessionid phpsessid"), Secrecy.POSSIBLE),
}
_PAIRS = {
    ("connection", "string"): Secrecy.CREDENTIAL,
    ("pass", "phrase"): Secrecy.PASSWORD,
    ("seed", "phrase"): Secrecy.PASSWORD,
    ("secure", "string"): Secrecy.LIKELY,
    ("dsonar", "login"): Secrecy.LIKELY,
    ("sonar", "login"): Secrecy.LIKELY,
    ("api", "keys"): Secrecy.LIKELY,
    ("secret", "id"): Secrecy.POSSIBLE,
    ("primary", "key"): Secrecy.POSSIBLE,
    ("pin", "code"): Secrecy.PASSWORD,
    **{(owner, "pin"): Secrecy.PASSWORD for owner in word_set("user card sim admin so hsm")},
}
_NOT_PASSWORDS = word_set(
    "bypass compass encompass surpass trespass overpass underpass lowpass highpass bandpass multipass subpass"
    " renderpass getpass askpass oldpwd nopasswd htpasswd chpasswd"
)
_SECRET_KINDS_OF_KEY = word_set(
    "api access secret private priv signing encryption decryption account master license licence auth subscription"
    " shared preshared client hmac jwt aes crypto admin deploy consumer role pass unseal recovery"
)
# After one of these words, "key", "token" and "pass" have their everyday meanings.
_EVERYDAY_QUALIFIERS = word_set(
    "first second third last next prev previous per max min num total single one two page pagination continuation"
    " cancellation cancel eos bos pad unk sep cls mask stop start end special unexpected expected design sort foreign"
    " partition hash range cache public pub publishable idempotency object row group routing lookup unique dedup"
    " translation host hot short render forward backward test tests should"
)
# A name that starts with one of these asks about a secret, or fetches it.
_VERBS = word_set("is has no ask use show hide get read load fetch find require requires prompt forgot validate skip")
# A name that goes on with one of these describes a secret: its file, its length, its expiry.
_DESCRIBING_WORDS = word_set(
    "file files filename path dir directory folder url uri endpoint host port server domain name names id ids arn ref"
    " type types kind format method mode scheme provider backend source store manager class algorithm alg version"
    " length len size count counts limit limits usage budget cost price rate index min max ms seconds minutes days time"
    " timeout ttl age lifetime expiry expires expiration at date policy pattern regex field label header prefix param"
    " env var variable stdin fd command cmd helper prompt hint placeholder message error enabled required"
    " user username email encryption strength parser issuer audience scope scopes fingerprint"
)
# A name that goes on with one of these still holds the secret itself.
_NEUTRAL_WORDS = word_set(
    "prod production dev development staging stage test qa live local old new current primary secondary backup base b"
    " value val string str text plain plaintext raw data hex encoded hash confirm confirmation again v admin root"
)


def names_a_secret(name: str) -> bool:
    """Tell whether the value under this name is a credential, whatever it looks like."""
    return secrecy_of(name) >= Secrecy.CREDENTIAL


def secrecy_of(name: str) -> Secrecy:
    """Judge a name by the last of its words that speaks of a secret, and by the words around that one."""
    return _cached_secrecy(name[-_MAX_NAME_CHARS:])


@lru_cache(maxsize=_MAX_CACHED_NAMES)
def _cached_secrecy(name: str) -> Secrecy:
    words = [word.lower() for word in _WORD.findall(name)]
    is_constant = name.isupper()
    for index in reversed(range(len(words))):
        before = words[index - 1] if index else ""
        secrecy = _secrecy_of_word(words[index], before, is_constant)
        if not secrecy:
            continue
        if index and words[0] in _VERBS:
            return min(secrecy, Secrecy.POSSIBLE)
        return _with_ending(secrecy, words[index + 1 :], is_constant)
    return Secrecy.NONE


def _secrecy_of_word(word: str, before: str, is_constant: bool) -> Secrecy:
    if (before, word) in _PAIRS:
        return _PAIRS[before, word]
    if word in _NOT_PASSWORDS:
        return Secrecy.NONE
    if word in ("key", "token", "pass") and before in _EVERYDAY_QUALIFIERS:
        is_for_tests = before == "test" and word != "pass"
        return Secrecy.LIKELY if is_for_tests else Secrecy.NONE
    if word == "pass" and not before:
        return Secrecy.CREDENTIAL  # Reports of tests count them: `pass=12`.
    if word.endswith((*_PASSWORD_ENDINGS, "pass")):
        return Secrecy.PASSWORD
    if word.endswith(_CREDENTIAL_ENDINGS):
        return Secrecy.CREDENTIAL
    if word.endswith("key"):
        return _secrecy_of_key(word.removesuffix("key") or before, is_constant)
    if word == "pat" and is_constant:
        return Secrecy.LIKELY
    return _WORDS.get(word, Secrecy.NONE)


def _secrecy_of_key(kind: str, is_constant: bool) -> Secrecy:
    if kind in _SECRET_KINDS_OF_KEY or kind.endswith(("api", "secret", "access")):
        return Secrecy.CREDENTIAL
    if kind in _EVERYDAY_QUALIFIERS:
        return Secrecy.NONE
    return Secrecy.LIKELY if is_constant else Secrecy.POSSIBLE


def _with_ending(secrecy: Secrecy, ending: list[str], is_constant: bool) -> Secrecy:
    """Lower the secrecy of a word by what follows it in the name."""
    if _NEUTRAL_WORDS.issuperset(ending):
        return secrecy
    if not _DESCRIBING_WORDS.isdisjoint(ending):
        return Secrecy.NONE
    if len(ending) > _MAX_WORDS_OF_ENDING:
        return Secrecy.POSSIBLE
    return min(secrecy, Secrecy.LIKELY if is_constant or secrecy is Secrecy.PASSWORD else Secrecy.POSSIBLE)
