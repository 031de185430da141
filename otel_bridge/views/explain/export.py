"""The findings of `explain` are written as one JSON document here."""

import json
from collections.abc import Sequence
from typing import Any

from otel_bridge.model.usage import COST_DIGITS
from otel_bridge.views.explain.diagnosis import Diagnosis

JSON_VERSION = 1


def findings_as_json(diagnoses: Sequence[Diagnosis]) -> str:
    """Return the document, with the findings in the given order."""
    return json.dumps({"version": JSON_VERSION, "findings": list(map(_record_of, diagnoses))}, indent=2)


def _record_of(diagnosis: Diagnosis) -> dict[str, Any]:
    record: dict[str, Any] = {
        "rule": diagnosis.rule,
        "message": f"{diagnosis.evidence} {diagnosis.advice}",
        "trace_id": diagnosis.spans[0].trace_id.hex(),
        "span_ids": [address.span_id.hex() for address in diagnosis.spans],
    }
    estimates = []
    if diagnosis.time_ms is not None:
        record["time_ms"] = round(diagnosis.time_ms, 3)
        if diagnosis.time_is_estimate:
            estimates.append("time_ms")
    if diagnosis.tokens is not None:
        record["tokens"] = diagnosis.tokens
    if diagnosis.cost_usd is not None:
        record["cost_usd"] = round(diagnosis.cost_usd, COST_DIGITS)
    if diagnosis.cost_is_estimate:
        estimates += [name for name in ("tokens", "cost_usd") if name in record]
    record["estimates"] = estimates
    return record
