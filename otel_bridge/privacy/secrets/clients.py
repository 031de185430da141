"""These programs take a password in an argument whose name does not say so, as in `mysql -pVALUE`."""

import re
from collections.abc import Iterator, Set
from functools import cache

from otel_bridge.privacy.secrets.naming import Secrecy
from otel_bridge.privacy.secrets.values import Place, is_secret, read_literal

_GAP = r"(?:[ \t]|\\\r?\n)++"
_ARGUMENT = r"""(?!-)[^\s"']{1,200}+"""
# With these flags, a user's name alone is no secret.
_BEFORE_LOGIN = r"""(?=["']?[^\s:%]{0,100}+[:%])"""


def _flags(*flags: str) -> str:
    """Return the pattern of flags whose value follows after a space or an equals sign, or at once if they are short."""
    short_flags = [flag for flag in flags if len(flag) == 2]
    attached = "".join(rf"|{flag}(?=[^\s=]*[\dA-Z\"'])" for flag in short_flags)
    return rf"\s(?:(?:{'|'.join(flags)})(?:{_GAP}|=){attached})(?!-)"


def _after(words: str, skipped: int = 0) -> str:
    """Return the pattern of a subcommand whose password comes after `skipped` other arguments."""
    return rf"\s(?:{words}){_GAP}(?:{_ARGUMENT}{_GAP}){{{skipped}}}(?!-)"


# Each entry gives programs, and the pattern of what stands before the password in their arguments.
_CLIENTS = {
    "curl": rf"\s(?:-[a-zA-Z]{{0,6}}[uU]|--user|--proxy-user)(?:{_GAP}|=)?{_BEFORE_LOGIN}"
    rf"""|\s(?:-b|--cookie){_GAP}(?=["']?[\w.-]{{1,100}}=)""",
    "http https xh ab": _flags("-a", "-A", "--auth") + _BEFORE_LOGIN,
    "smbclient rpcclient smbget lftp etcdctl": r"\s(?:-[uU]|--user)[ =]?(?=[\"']?[^\s:%,]{1,100}+[:%,])",
    # After `-p` and a space, these ask for the password, and the next word is a database.
    "mysql mysqldump mysqladmin mysqlimport mysqlcheck mysqlsh mysqlshow mysqlpump mariadb": r"\s-p(?=\S)(?!\d+:\d)"
    r"|\s-p (?=[\"']|[a-z]{0,40}[A-Z])|\spassword ",
    "7z 7za 7zz rar unrar": r"\s-h?p(?=\S)",
    "mongo mongosh mongodump mongorestore mongoexport mongoimport mongostat cqlsh couchbase cbq cypher influx beeline"
    " rabbitmqadmin": _flags("-p") + r"(?!\d{2,5}\b)",
    "docker podman nerdctl buildah skopeo helm oras crane az oc cf fly": r"\slogin\b.{0,300}?" + _flags("-p"),
    "sshpass": r"\A(?:\s-[ev])*" + _flags("-p"),
    "redis valkey keydb": _flags("-a") + "|" + _after("AUTH|auth"),
    "sqlcmd bcp osql isql tsql zip unzip ipmitool mosquitto": _flags("-P"),
    "ldapsearch ldapadd ldapmodify ldapdelete ldapwhoami ldappasswd security": _flags("-w"),
    "twine": _flags("-p"),
    "keygen": _flags("-N", "-P"),
    "openssl": _flags("-k", "-K") + r"|\spass:|\spasswd(?: -\w+)* (?!-)",
    "snmpwalk snmpget snmpset": _flags("-c", "-A", "-X"),
    "xfreerdp": r"\s/p:",
    "plink pscp putty": _flags("-pw"),
    "nuget": _flags("-k") + "|" + _after("setapikey|setApiKey"),
    "vault": _after("login|unseal") + r"(?![\w-]{1,40}=)|\svalue=",
    "generic": r"\s--from-literal[= ][\"']?(?!user)[\w.-]{1,60}=",  # as in `kubectl create secret generic`
    "rabbitmqctl": _after("add_user|change_password|authenticate_user", 1),
    "htpasswd": _after("-[a-zA-Z]*n[a-zA-Z]*b[a-zA-Z]*|-[a-zA-Z]*b[a-zA-Z]*n[a-zA-Z]*", 1)
    + "|"
    + _after("-[a-zA-Z]*b[a-zA-Z]*", 2),
    "mc": _after("alias set", 3),
    "wpa": rf"\A_passphrase {_ARGUMENT} ",
    "net": rf"\A user {_ARGUMENT} (?!/)|\s/user:{_ARGUMENT} (?!/)",
    "sqlplus expdp impdp rman": r"\A(?: -\w+)* \w{1,60}/",
    "useradd usermod": _flags("-p"),
    "ngrok": _after("authtoken|add-authtoken"),
    "gh": r"\ssecret set\b.{0,200}?" + _flags("-b", "--body"),
}
_PATTERN_BY_PROGRAM = {program: pattern for programs, pattern in _CLIENTS.items() for program in programs.split()}
# A command ends with its line or at an operator, unless that is escaped or quoted.
_ARGUMENTS = r"""(?:\\\r?\n|(?<=[ =])(?:'[^']{0,2000}+'|"[^"]{0,2000}+")|[^\n|;&])*+"""


def find_client_passwords(text: str, words: Set[str]) -> Iterator[Place]:
    """Yield the place of each password in the arguments of a known program. `words` are those of the text."""
    for program in _PATTERN_BY_PROGRAM.keys() & words:
        command_pattern, flag_pattern = _compile(program)
        position = 0
        while command := command_pattern.search(text, position):
            position = command.end()
            value_end = 0
            for flag in flag_pattern.finditer(command[1]):
                start = command.start(1) + flag.end()
                value = read_literal(text, start) if start >= value_end else None
                if value and _is_password(value.text):
                    place = value.place_in(text)
                    value_end = place[1]
                    yield place
            position = max(position, value_end)


def _is_password(value: str) -> bool:
    """Pass over a variable, also where it is the password of `user:$PASSWORD`."""
    user, _, password = value.partition(":")
    return is_secret(password or user, Secrecy.PASSWORD)


@cache
def _compile(program: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Compile a program's patterns when it is first met, since all of them would delay every start."""
    command = rf"{program}(?<![A-Za-z0-9]{program})(?:\.exe)?(?=[\s_-])({_ARGUMENTS})"
    return re.compile(command), re.compile(_PATTERN_BY_PROGRAM[program], re.DOTALL)
