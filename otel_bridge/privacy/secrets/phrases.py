"""These secrets are known by a fixed wording around them: in URLs, SQL, pipes and calls of login functions."""

import re
from collections.abc import Iterator, Set
from functools import cache
from typing import NamedTuple

from otel_bridge.privacy.secrets.naming import Secrecy
from otel_bridge.privacy.secrets.values import Place, is_secret

_LOGIN_IN_URL = re.compile(r"""://([^\s/"'<>?#]{1,1024}|[\w.%+-]{0,256}+:(?!\d+/)[^\s"'@]{1,256}+)@""")
_USERS_WITHOUT_PASSWORD = frozenset({"git", "root", "postgres", "user", "admin", "ubuntu"})

_STRING = r"""\\?["'](?P<secret>[^"'\n]{1,256}?)\\?["']"""
_USER = r"""(?:\\?["'][^"'\n]{0,100}["']|[\w.]{1,60})"""
_ECHOED = r"""(?:echo|printf)(?: -\w+| ["']%s(?:\\n)?["'])? ["']?(?P<secret>[^\n|]{1,256}?)["']? ?\| ?"""
_READS_PASSWORD = (
    r"(?:[^\n|;&]{0,200}?(?:-stdin|--with-token|--passphrase-fd|secret (?:create|put|set))"
    r"|sudo -S|(?:sudo )?chpasswd|kinit)"
)
_VALUE_FIELD = r"""value["']?[:=] ?"""
_NAME_FIELD = r"""["']?(?:name|key)["']?[:=] ?"""
# A secret's manifest holds nothing else under these keys.
_MANIFEST_DATA = re.compile(r"^(?:data|stringData):[ \t\r]*\n((?:[ \t]++[^\n]*+\n?)++)", re.MULTILINE)
_MANIFEST_VALUE = re.compile(r"""^[ \t]++[\w.-]++: ++["']?([^\s|>"'][^\r\n"']*+)""", re.MULTILINE)


class _Phrase(NamedTuple):
    """A phrase is looked for only in a text with one of its cue words. Its group `secret` is judged by `secrecy`."""

    cues: str
    pattern: str
    secrecy: Secrecy = Secrecy.PASSWORD


_PHRASES = (
    # Whoever knows the URL of a webhook can post to it.
    _Phrase("slack", r"hooks\.slack\.com/(?P<secret>(?:services|workflows|triggers)/[\w/]{12,})"),
    _Phrase("discord discordapp", r"discord(?:app)?\.com/api/(?:v\d+/)?webhooks/(?P<secret>\d+/[\w-]+)"),
    _Phrase("office", r"\.office\.com/webhook(?:b2)?/(?P<secret>[\w@/-]{20,})"),
    _Phrase("zapier", r"hooks\.zapier\.com/hooks/catch/(?P<secret>[\w/]+)"),
    _Phrase("telegram", r"api\.telegram\.org/bot(?P<secret>\d+:[\w-]+)"),
    _Phrase("hook hooks webhook webhooks", r"hooks?/(?P<secret>[\w/-]{16,})", Secrecy.POSSIBLE),
    # These parameters of a query sign or authorize a request.
    _Phrase(
        "key sig signature auth code appid",
        r"[?&](?:key|appid|sig|auth|code|[\w-]{0,12}[sS]ignature)=(?P<secret>[^\s&\"']+)",
        Secrecy.LIKELY,
    ),
    _Phrase("bearer", r"(?:Bearer|bearer|BEARER)(?: |%20)(?P<secret>[\w.~+/=-]{8,})", Secrecy.LIKELY),
    _Phrase("bearer", r"(?:Bearer|bearer|BEARER)(?: |%20)(?P<secret>[A-Za-z]{20,}[\w.~+/=-]*)"),
    _Phrase("basic", r"Basic (?P<secret>(?:[A-Za-z0-9+/]{4}){2,}+(?:[A-Za-z0-9+/]{2,3}=+)?)", Secrecy.POSSIBLE),
    # These are connection strings without a scheme, of Go's MySQL driver and Oracle's, and a line of `.pgpass`.
    _Phrase("tcp", r":(?P<secret>[^\s:\"']{1,100})@tcp\("),
    _Phrase("oracle", r"oracle:\w{1,10}:\w{1,60}/(?P<secret>[^\s@]{1,100})@"),
    _Phrase("5432 6432", r":[56]432:[\w*-]{1,64}:[\w*.-]{1,64}:(?P<secret>[^\s\"']+)"),
    # These statements of SQL set a password.
    _Phrase("identified", rf"(?i:identified (?:with \w{{1,40}} )?(?:by|as)\s{{1,40}}(?:password )?){_STRING}"),
    _Phrase("identified", r"(?i:identified by) (?P<secret>[^\s\"';]+)", Secrecy.LIKELY),
    _Phrase("identified", r"IDENTIFIED BY (?!PASSWORD|RANDOM)(?P<secret>[^\s\"';\\]+)"),
    _Phrase("password", rf"(?i:password for) \S{{1,100}} ?= ?(?i:password\()?{_STRING}"),
    # These commands read a password from a pipe.
    _Phrase("stdin sudo chpasswd kinit with fd secret", _ECHOED + _READS_PASSWORD),
    _Phrase(
        "stdin sudo chpasswd with",
        r"""(?:-stdin|--with-token|sudo -S|chpasswd)[^\n<]{0,100}<<< ?["']?(?P<secret>[^\s"']+)""",
    ),
    _Phrase("stdin securestring", rf"{_STRING} ?\| ?(?:ConvertTo-SecureString|[^\n|]{{0,100}}--password-stdin)"),
    _Phrase("securestring", rf"(?i:ConvertTo-SecureString(?: -\w+){{0,3}}) {_STRING}"),
    # These functions take a user and then a password.
    _Phrase(
        "auth login authenticate httpbasicauth basicauth setbasicauth httpdigestauth networkcredential basic"
        " basicawscredentials usernamepasswordcredentials passwordauthentication plaincredentials",
        rf"(?:[Aa]uth|login|[Aa]uthenticat(?:e|ion)|Credentials?|basic)(?: ?= ?)?\({_USER}, ?{_STRING}",
    ),
    _Phrase("getconnection pdo mysqli", rf"(?:getConnection|PDO|mysqli(?:_connect)?)\({_USER}, ?{_USER}, ?{_STRING}"),
    _Phrase("jwt", rf"jwt\.(?:sign|verify|encode|decode)\([^\n]{{1,100}}?[\w}}], ?{_STRING}", Secrecy.LIKELY),
    # This is a pair whose value comes before its name.
    _Phrase(
        "value",
        rf"""{_VALUE_FIELD}{_STRING},? {_NAME_FIELD}["'][\w.-]{{0,60}}(?i:password|secret|token|api_?key)["']""",
    ),
    # People give a login as a pair.
    _Phrase(
        "login credentials creds",
        r"(?i:login|credentials|creds)(?: are| is| with| as|:) [\w.@-]{1,60}(?: ?/ ?|:)(?P<secret>[^\s\"']+)",
        Secrecy.LIKELY,
    ),
)
_PHRASES_BY_CUE: dict[str, list[_Phrase]] = {}
for _phrase in _PHRASES:
    for _cue in _phrase.cues.split():
        _PHRASES_BY_CUE.setdefault(_cue, []).append(_phrase)
# A pattern is compiled when it is first needed, since all of them would delay every start.
_compile = cache(re.compile)


def find_phrases(text: str, words: Set[str]) -> Iterator[Place]:
    """Yield the place of each secret in a known wording. `words` are those of the text, in lower case."""
    if "://" in text:
        yield from _find_logins_in_urls(text)
    if "kind" in words and "kind: Secret" in text:
        yield from _find_manifest_values(text)
    for phrase in {phrase for cue in _PHRASES_BY_CUE.keys() & words for phrase in _PHRASES_BY_CUE[cue]}:
        for match in _compile(phrase.pattern).finditer(text):
            if is_secret(match["secret"], phrase.secrecy):
                yield match.span("secret")


def _find_logins_in_urls(text: str) -> Iterator[Place]:
    """Yield the user and the password as one place, since a token can stand for either."""
    for match in _LOGIN_IN_URL.finditer(text):
        user, _, password = match[1].partition(":")
        if password:
            has_secret = is_secret(password, Secrecy.PASSWORD) or is_secret(user, Secrecy.POSSIBLE)
        else:
            has_secret = user not in _USERS_WITHOUT_PASSWORD and is_secret(user, Secrecy.PASSWORD)
        if has_secret:
            yield match.span(1)


def _find_manifest_values(text: str) -> Iterator[Place]:
    """Yield the values of each Kubernetes Secret among the YAML documents of a text."""
    start = 0
    for document in text.split("\n---"):
        end = start + len(document)
        if "kind: Secret" in document:
            for data in _MANIFEST_DATA.finditer(text, start, end):
                for value in _MANIFEST_VALUE.finditer(text, *data.span(1)):
                    if is_secret(value[1], Secrecy.PASSWORD):
                        yield value.span(1)
        start = end + len("\n---")
