"""Names the files that may lie beside a recording, and picks its request and its client's report from them."""

import os

from otel_bridge.assembly.assembler import FileInfo, Record
from otel_bridge.sources.ag_ui.assembly.client_report import ClientReport, read_client_report
from otel_bridge.sources.ag_ui.assembly.request import is_request


def request_files(name: str) -> list[str]:
    """List the names of the files that may hold the request of the recording `name`, the best first."""
    return [*_named_after(name, "request"), "request.json"]


def report_files(name: str) -> list[str]:
    """List the names of the files that may hold the client's report on the recording `name`, the best first."""
    candidates = _named_after(name, "metadata")
    # A report has no run id to check, so one with the plain name belongs only to a recording with the plain name.
    if name.startswith("response."):
        candidates += ["metadata.json", "metadata.json.gz"]
    return candidates


def request_of(file: FileInfo) -> Record | None:
    """Return the request that lies beside a recording."""
    record = _first_of(file, request_files(os.path.basename(file.path)))
    return record if is_request(record) else None


def client_report_of(file: FileInfo) -> ClientReport | None:
    """Return the client's report that lies beside a recording."""
    return read_client_report(_first_of(file, report_files(os.path.basename(file.path))))


def _first_of(file: FileInfo, names: list[str]) -> Record:
    return next((file.companions[name] for name in names if name in file.companions), {})


def _named_after(name: str, role: str) -> list[str]:
    stem = os.path.splitext(name.removesuffix(".gz"))[0]
    stems = [stem]
    if stem.endswith(".response"):
        stems.append(stem.removesuffix(".response"))
    candidates = []
    for each in stems:
        candidates += [f"{each}.{role}.json", f"{each}.{role}.json.gz"]
    return candidates
