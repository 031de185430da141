"""These helpers change a recording into a case that no recording has."""

import json

from tests.sources.codex.samples import CODEX


def rollouts_of(case):
    return sorted((CODEX / case).rglob("rollout-*"))


def records_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def payloads(records, kind):
    """Return the payloads of one type. An item goes by its own type."""
    found = [record["payload"] for record in records]
    return [each for each in found if kind in (each.get("type"), each.get("item", {}).get("type"))]


def write(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return path


def input_tokens(spans):
    return sorted(span["gen_ai.usage.input_tokens"] for span in spans if span.get("gen_ai.usage.input_tokens"))


def served_tokens(case):
    """Return the input tokens of each response, as the scripted API served them."""
    truth = json.loads((CODEX / case / "truth.json").read_text())
    return sorted(request["input"] for request in truth["requests"] if request["recorded"])
