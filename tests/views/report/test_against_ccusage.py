"""This test compares the tokens and cost of real transcripts with those from another program that reads them."""

import json
import os
import shutil
import subprocess
from collections import Counter, defaultdict

import pytest

from tests.support.places import shared
from tests.views.report.making import report

pytestmark = [pytest.mark.real, pytest.mark.third_party]

VERSION = "20.0.24"
# From before the tests get a scratch home, so that npm finds the settings for its registry.
_OWN_ENVIRONMENT = dict(os.environ)


@pytest.fixture
def ccusage(tmp_path):
    if shutil.which("npm") is None:
        pytest.skip("npm is absent")
    command = ["npm", "install", "--ignore-scripts", "--no-audit", "--prefix", tmp_path, f"ccusage@{VERSION}"]
    subprocess.run(command, cwd=tmp_path, env=_OWN_ENVIRONMENT, check=True, capture_output=True)
    program = min(tmp_path.glob("node_modules/@ccusage/*/bin/ccusage"))
    program.chmod(0o755)
    return program


def test_every_models_tokens_and_cost_agree(ccusage, home):
    shutil.copytree(shared("corpus", "claude-code-real"), home / ".claude" / "projects")
    command = [ccusage, "claude", "daily", "--offline", "--json"]
    done = subprocess.run(command, cwd=home, env={"HOME": str(home)}, check=True, capture_output=True)
    theirs = defaultdict(Counter)
    for day in json.loads(done.stdout)["daily"]:
        for part in day["modelBreakdowns"]:
            theirs[part.pop("modelName")].update(part)
    ours = {
        row["model"]: {
            "inputTokens": row["input_tokens"] - row["cache_read_tokens"] - row["cache_write_tokens"],
            "cacheReadTokens": row["cache_read_tokens"],
            "cacheCreationTokens": row["cache_write_tokens"],
            "outputTokens": row["output_tokens"],
            "cost": pytest.approx(row["cost_usd"], abs=1e-6),
        }
        for row in report()["models"]
    }
    assert len(ours) == 8
    assert ours == {model: dict(counts) for model, counts in theirs.items()}
