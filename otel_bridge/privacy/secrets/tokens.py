"""These secrets are known by their own form: private keys, password hashes, and tokens with a vendor's prefix."""

import re
from collections.abc import Iterator

from otel_bridge.privacy.secrets.values import Place

# A key that was cut short has no last line, and is masked to the end of the text.
_PRIVATE_KEY = re.compile(
    r"-----BEGIN[A-Z0-9 ]{0,40}PRIVATE KEY[A-Z ]{0,10}-----.*?(?:-----END[A-Z0-9 ]{0,60}-----|\Z)", re.DOTALL
)

# The prefixes and lengths are those that the vendors, gitleaks and detect-secrets state. Lengths are lower bounds.
_FORMS = (
    # These belong to model providers. A bare `sk-` also starts branch names, so it needs a long, unbroken part.
    r"sk-(?:ant|proj|or|lf|svcacct|admin)-[\w-]{8,}",
    r"sk-(?=[\w-]{0,40}?[A-Za-z0-9]{16})(?=[A-Za-z_-]{0,200}\d)[\w-]{20,}",
    r"(?:hf|gsk|r8|api_org|pcsk|jina)_(?=[A-Za-z0-9_]{0,10}?[A-Za-z0-9]{30})\w+",
    r"(?:xai|pplx|nvapi|csk|tvly(?:-dev|-prod)?)-(?=[\w-]{0,30}?[A-Za-z0-9]{20})[\w-]{30,}",
    r"lsv2_\w{30,}",
    r"ABSK[A-Za-z0-9+/]{100,}=*",
    r"bedrock-api-key-[A-Za-z0-9+/]{28,}=*",
    # These belong to code hosts and package registries.
    r"gh[pousr]_\w{20,}",
    r"github_pat_\w{20,}",
    r"gl(?:pat|rt|dt|ptt|cbt|ft|ffct|imt|agent|oas|soat)-[\w-]{16,}(?:\.[a-z0-9.]{9,})?",
    r"GR1348941[\w-]{20,}",
    r"AT(?:ATT|CTT|BB)[\w=-]{28,}",
    r"(?:npm|rubygems|CLOJARS|bkua)_[A-Za-z0-9]{30,}",
    r"pypi-Ag[\w-]{38,}",
    r"dckr_[po]at_[\w-]{20,}",
    r"(?:AKCp|cmVmdGtu)[A-Za-z0-9]{50,}",
    r"(?:sgp|sq[upa])_(?:local_)?[0-9a-f_]{40,}",
    # These belong to clouds. The secret half of an AWS key has no form of its own, but often follows the id.
    r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}(?:[\s,:\"']{1,8}[A-Za-z0-9/+]{40}(?![\w/+]))?",
    r"AIza[\w-]{30,}",
    r"ya29\.[\w.-]{20,}",
    r"1//0[\w-]{40,}",
    r"GOCSPX-[\w-]{20,}",
    r"[\w~.]{3}\dQ~[\w~.-]{31,}",
    r"LTAI[A-Za-z0-9]{16,}",
    r"do[por]_v1_\w{40,}",
    r"dapi[0-9a-f]{32}(?:-\d)?",
    r"HRKU-[\w-]{30,}",
    r"(?:fo1|fm1[ar]|fm2)_[\w+/-]{40,}=*",
    r"(?:sbp|nfp|pnu|rdme|sntryu|lin_api|ntn|figd|phx)_[A-Za-z0-9][\w-]{31,}",
    r"(?:sb_secret|pscale_(?:tkn|pw|oauth))_[\w=.-]{24,}",
    r"tskey-[a-z]{3,10}-[\w-]{20,}",
    r"sha256~[\w-]{43}",
    # These belong to secret stores and tools for infrastructure.
    r"hv[sbr]\.[\w-]{20,}",
    r"[A-Za-z0-9]{14}\.atlasv1\.[\w=-]{40,}",
    r"pul-[0-9a-f]{40}",
    r"dp\.(?:pt|st|sa|ct)\.[\w.-]{40,}",
    r"(?:ops|sntrys)_eyJ[\w+/=-]{40,}",
    r"AGE-SECRET-KEY-1\w{40,}",
    r"(?:glc|glsa)_[\w+/]{32,}=*",
    r"eyJrIjoi[A-Za-z0-9]{40,}=*",
    r"dt0c01\.\w{24}\.\w{40,}",
    r"(?:PMAK|NRAK)-[A-Za-z0-9-]{27,}",
    # These belong to services for payments and messages.
    r"[sr]k_(?:live|test|prod)_\w{10,}",
    r"whsec_[\w+/]{16,}=*",
    r"shp(?:at|ss|ca|pa)_\w{30,}",
    r"sq0(?:atp|csp)-[\w-]{22,}",
    r"EAA[ACM][\w-]{56,}",
    r"xox[a-z]-[\w-]{10,}",
    r"xapp-\d-[\w-]{10,}",
    r"SG\.[\w-]{16,80}\.[\w-]{16,}",
    r"xkeysib-[\w-]{60,}",
    r"(?:SK|key-)[0-9a-f]{32}\b",
    r"[0-9a-f]{32}-us\d{1,2}\b",
    r"pat[A-Za-z0-9]{14}\.[0-9a-f]{64}",
    r"secret_[A-Za-z0-9]{43}\b",
    r"(?:bot)?\d{8,10}:AA[\w-]{30,}",
    r"[MNO][A-Za-z0-9]{23,27}\.[\w-]{6}\.[\w-]{27,}",
    # These are a JSON Web Token, a private key in base64, and a password's hash, which can be cracked.
    r"(?<![_-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*",
    r"LS0tLS1CRUdJTi(?:BSU0EgUFJJVkFURS|BQUklWQVRF|BFQyBQUklWQVRF|BPUEVOU1NIIFBSSVZBVE)[A-Za-z0-9+/]*=*",
    r"\$(?:2[aby]\$\d\d|argon2(?:id|i|d)|apr1|[56y])\$[\w./+=,$]{22,}",
)
# A token starts a word, or follows an escape such as `\n` or `%20`. The forms are tried only on long words.
_TOKEN = re.compile(
    rf"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{{2}}))(?=[\w.~+/=:$,-]{{15}})(?:{'|'.join(_FORMS)})", re.ASCII
)


def find_tokens(text: str) -> Iterator[Place]:
    """Yield the place of each secret that its form gives away."""
    if "PRIVATE KEY" in text:
        for match in _PRIVATE_KEY.finditer(text):
            yield match.span()
    for match in _TOKEN.finditer(text):
        yield match.span()
