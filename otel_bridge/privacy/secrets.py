"""Credentials in text are masked here. Every pattern runs in linear time, since it meets megabytes of tool output."""

import re
from collections.abc import Iterable

MASK = "[masked]"

# These secrets are known by their own form: private keys, tokens with a vendor's prefix, and JSON Web Tokens. A token
# starts a word, or follows an escape such as `\n` or `%20`.
_TOKENS = re.compile(
    r"""-----BEGIN[A-Z0-9 ]{0,40}PRIVATE\ KEY[A-Z ]{0,10}-----(?s:.*?)(?:-----END[A-Z0-9 ]{0,60}-----|\Z)
    | (?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))(?:
        sk-(?:ant|proj|or|lf|svcacct|admin)-[\w-]{8,} | sk-(?=[A-Za-z_-]{0,200}\d)[\w-]{20,}
      | [sr]k_(?:live|test)_\w{10,} | whsec_\w{16,}
      | gh[pousr]_\w{20,} | github_pat_\w{20,} | gl(?:pat|rt|dt|ptt)-[\w-]{16,}
      | xox[a-z]-[\w-]{10,} | xapp-\d-[\w-]{10,} | (?<=hooks\.slack\.com/)services/[\w/]{20,}
      | (?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16} | AIza[\w-]{30,} | ya29\.[\w.-]{20,} | GOCSPX-[\w-]{20,}
      | npm_[A-Za-z0-9]{30,} | pypi-[\w-]{40,} | hf_[A-Za-z0-9]{30,} | gsk_[A-Za-z0-9]{30,} | xai-[A-Za-z0-9]{40,}
      | dckr_pat_[\w-]{20,} | do[por]_v1_\w{40,} | shp(?:at|ss|ca)_\w{30,} | hv[sb]\.[\w-]{20,} | lsv2_\w{30,}
      | SG\.[\w-]{16,80}\.[\w-]{16,} | AGE-SECRET-KEY-1\w{40,}
      | (?<![_-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*
    )""",
    re.VERBOSE | re.ASCII,
)

# "token" and "key" alone are everyday words in this field (`max_tokens`, `sort_key`), so only whole endings count.
_SECRET_NAME = (
    r"(?:pass(?:word|wd|phrase)|[_.-]pass|[_-]pwd|secret|token|credentials?|connection[_-]?string"
    r"|(?:api|access|secret|private|signing|encryption|account|master|license|auth|subscription)[_-]?key)"
)
_QUOTED = r"""\\"[^"\n]{1,4096}?\\"|"(?:[^"\\\n]|\\.){1,4096}+"|'[^'\n]{1,4096}+'"""
_VALUE = rf"""(?P<secret>{_QUOTED}|["']?[^\s"'&;,]+)"""


def _rule(cues: tuple[str, ...], pattern: str) -> tuple[tuple[str, ...], re.Pattern[str]]:
    return cues, re.compile(pattern, re.IGNORECASE)


# These secrets are known by what stands before them. A rule masks its group `secret`, and is tried only on text that
# holds one of its cues, since looking for a cue is much quicker than running the pattern.
_CONTEXT_RULES = (
    # A URL may hold a user and a password.
    _rule(("://",), r"""://(?P<secret>[^\s/"'<>?#]{1,1024}|[\w.%+-]{0,256}:(?!\d+/)[^\s"'@]{1,256})@"""),
    # These HTTP headers are masked whole.
    _rule(
        ("authorization", "cookie"),
        r"""(?:authorization|cookie)\\?["']?[ \t]{0,8}[:=][ \t]{0,8}\\?["']?(?P<secret>[^\n"'\\]+)""",
    ),
    # The lookahead tells a bearer token from the next word of a sentence.
    _rule(("bearer",), r"\bbearer(?: |%20)(?=[a-z]{0,200}[\d_.-]\w|[a-z]{20})(?P<secret>[\w.~+/=-]{8,})"),
    # This is an assignment in a shell, a program, JSON or YAML.
    _rule(
        ("pass", "pwd", "secret", "token", "credential", "connection", "key"),
        rf"""{_SECRET_NAME}\\?["']?[ \t]{{0,8}}(?::=|=>|[:=](?![=:]))[ \t]{{0,8}}{_VALUE}""",
    ),
    # This is a flag such as `--token VALUE`.
    _rule(("--",), rf"--[a-z-]{{0,30}}?{_SECRET_NAME} +(?!-){_VALUE}"),
    # These parameters of a query sign or authorize a request.
    _rule(
        ("?", "&"), r"""[?&](?:key|sig|signature|x-amz-signature|x-goog-signature|auth|code)=(?P<secret>[^\s&"']+)"""
    ),
    # These programs take a password after a short flag.
    _rule(("curl",), rf"\bcurl\b[^\n|;]{{0,500}}? (?:-u|--user)[ =]?{_VALUE}"),
    _rule(("mysql", "sshpass", "login"), rf"\b(?:mysql\w*|sshpass|docker login)\b[^\n|;]{{0,200}}? (?-i:-p) ?{_VALUE}"),
)
_SECRET_KEY = re.compile(rf"(?:{_SECRET_NAME}|authorization|cookie|^pass)$", re.IGNORECASE)


class Masker:
    """A masker replaces the secrets that it knows, and whatever matches the user's own patterns."""

    def __init__(self, extra_patterns: Iterable[str] = ()) -> None:
        self._extra = [re.compile(pattern) for pattern in extra_patterns]

    def mask(self, text: str) -> str:
        for pattern in self._extra:
            text = pattern.sub(MASK, text)
        text = _TOKENS.sub(MASK, text)
        lowered = text.lower()
        for cues, pattern in _CONTEXT_RULES:
            if any(cue in lowered for cue in cues):
                text = pattern.sub(_mask_group, text)
        return text


def names_a_secret(key: str) -> bool:
    """Tell whether the value under this key of a mapping is a credential, whatever it looks like."""
    return _SECRET_KEY.search(key) is not None


def _mask_group(match: re.Match[str]) -> str:
    """Return the match with its group `secret` masked. Quotes stay, so that code and JSON keep their form."""
    before = match.string[match.start() : match.start("secret")]
    after = match.string[match.end("secret") : match.end()]
    secret = match["secret"]
    for quote in ('\\"', '"', "'"):
        if secret.startswith(quote) and secret.endswith(quote):
            return f"{before}{quote}{MASK}{quote}{after}"
    return f"{before}{MASK}{after}"
