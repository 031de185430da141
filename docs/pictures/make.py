"""Make the manual's pictures from the commands' real output.

Run it in the checkout after `make test-real`, which installs Playwright and finds Chromium:

    .venv/bin/python -m docs.pictures.make
"""

import io
import subprocess
import tempfile
from pathlib import Path

from playwright.sync_api import Page, sync_playwright
from rich.console import Console
from rich.terminal_theme import SVG_EXPORT_THEME
from rich.text import Text

from tests.support.places import ROOT, program
from tests.support.running import COMMAND
from tests.views.explain.making import CachingSession
from tests.views.page.test_chromium import QUIET_FLAGS

PICTURES = Path(__file__).parent
COLUMNS = 116
TERMINAL = """<pre style="display: inline-block; margin: 0; padding: 14px; color: {foreground};
background: {background}; font: 14px/17px 'DejaVu Sans Mono', monospace">{code}</pre>"""


def run(home: Path, *arguments: str) -> str:
    """Run otel-bridge with a scratch home, and return what it would draw in a terminal."""
    variables = {"HOME": str(home), "LANG": "C.UTF-8", "TZ": "UTC", "COLUMNS": str(COLUMNS), "FORCE_COLOR": "1"}
    return subprocess.check_output([*COMMAND, *arguments], cwd=ROOT, env=variables, encoding="utf-8")


def write_expensive_session(home: Path) -> None:
    """Write a made-up Claude Code session that has a large result, a slow command and a cache break."""
    session = CachingSession(home / ".claude" / "projects" / "shop", session="4de02c81-7a1b-4c6e-9f30-52d8e1b7a904")
    session.prompt("The checkout test fails. Fix it.")
    session.run("cat logs/server.log", "GET /cart 200\n" * 9_000)
    for name in ("cart", "prices", "orders", "users", "stock", "tax"):
        session.run(f"cat shop/{name}.py", "x" * 8_000)
    session.run("pytest", seconds=95)
    session.stop()

    session.now += 1_500  # The cache expires during this pause.
    session.cached = 0
    session.prompt("Now add a discount code.")
    for name in ("discounts", "coupons", "checkout"):
        session.run(f"cat shop/{name}.py", "x" * 8_000)
    session.stop()


def photograph_terminal(tab: Page, home: Path, *arguments: str) -> None:
    """Save the output of a command under the command's name."""
    console = Console(record=True, width=COLUMNS, file=io.StringIO())
    console.print(Text(f"$ otel-bridge {' '.join(arguments)}"))
    console.print(Text.from_ansi(run(home, *arguments).rstrip()))
    tab.set_content(console.export_html(theme=SVG_EXPORT_THEME, inline_styles=True, code_format=TERMINAL))
    tab.locator("pre").screenshot(path=PICTURES / f"{arguments[0]}.png")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        home = Path(folder)
        write_expensive_session(home)
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=QUIET_FLAGS)
        tab = browser.new_page(viewport={"width": 1100, "height": 900}, device_scale_factor=1.5)
        photograph_terminal(tab, home, "show", "examples/recording")
        photograph_terminal(tab, home, "explain")


if __name__ == "__main__":
    main()
