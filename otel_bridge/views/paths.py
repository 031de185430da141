"""This module shortens the paths in a summary. They may come from another system, so they are treated as text."""

import re

_HOME = re.compile(r"(?:[A-Za-z]:)?/(?:home|Users)/[^/]+|/root(?=/|$)")
_STARTS_A_PATH = r"(?<![^\s\"'`=(<>,])"
_ENDS_A_PATH = r"(?![^\s\"'`);&|,:])"
_CHANGE_TO_SAME_DIRECTORY = re.compile(r"""^cd (["']?)\.\1 ?(?:&&|;) ?""")
_PATH = re.compile(r"(?:~?/|[A-Za-z]:[\\/]).*|[\w.@-]+(?:[\\/][^\s\\/]+)+")


class PathShortener:
    """Writes the paths below a project's directory relative to it, and others below the home folder with `~`."""

    def __init__(self, directory: str) -> None:
        self._replacements: list[tuple[re.Pattern[str], str]] = []
        if not directory:
            return
        project = _with_either_slash(directory)
        self._replace(rf"{project}[\\/]?{_ENDS_A_PATH}", ".")
        self._replace(rf"{project}[\\/]", "")
        if home := _HOME.match(directory):
            self._replace(rf"{_with_either_slash(home[0])}(?=[\\/])", "~")

    def shorten(self, text: str) -> str:
        for pattern, replacement in self._replacements:
            text = pattern.sub(replacement, text)
        return _CHANGE_TO_SAME_DIRECTORY.sub("", text)

    def _replace(self, pattern: str, replacement: str) -> None:
        self._replacements.append((re.compile(_STARTS_A_PATH + pattern), replacement))


def is_path(text: str) -> bool:
    """Say whether a text is one path, whose end says more than its beginning."""
    return bool(_PATH.fullmatch(text))


def _with_either_slash(directory: str) -> str:
    first, *others = map(re.escape, directory.split("/"))
    # Windows reports one drive as both `c:` and `C:`.
    return r"[\\/]".join([f"(?i:{first})", *others])
