"""This module asks a Prometheus what Grafana would ask for the shipped dashboard."""

import json
import re
import time
from collections import Counter

from tests.support.backends import CONFIGS

DASHBOARD = json.loads((CONFIGS / "grafana" / "dashboards" / "otel-bridge.json").read_text())
PANELS = {panel["title"]: panel for panel in DASHBOARD["panels"] if panel["type"] != "row"}
VARIABLES = {variable["name"]: variable for variable in DASHBOARD["templating"]["list"]}
_STEP_SECONDS = 10


def read_panel(prometheus, title, since=None, **filters):
    """Return a panel's values by their legend, by default for the last hour. Bars over time are added up."""
    (target,) = PANELS[title]["targets"]
    now = int(time.time()) + 1
    seconds = 3600 if since is None else now - since
    values = {name: variable["allValue"] for name, variable in VARIABLES.items()} | filters
    # Prometheus 2 includes both ends of a range, and would count a sample on the edge of two bars twice.
    values |= {"__range": f"{round(seconds * 1000)}ms", "__interval": f"{_STEP_SECONDS * 1000 - 1}ms"}
    query = re.sub(r"\$(\w+)", lambda name: values[name[1]], target["expr"])
    if target["instant"]:
        results = prometheus.get("query", query=query, time=now)["result"]
    else:
        times = {"start": now - seconds, "end": now, "step": _STEP_SECONDS}
        results = prometheus.get("query_range", query=query, **times)["result"]

    shown = Counter()
    for result in results:
        legend = target.get("legendFormat", "").strip("{}")
        name = result["metric"][legend] if legend else ""
        for _, value in result.get("values") or [result["value"]]:
            shown[name] += float(value)
    return dict(shown)


def read_choices(prometheus, name):
    """Return the values that one of the dashboard's filters offers."""
    selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", VARIABLES[name]["query"]).groups()
    return set(prometheus.get(f"label/{label}/values", **{"match[]": selector}))
