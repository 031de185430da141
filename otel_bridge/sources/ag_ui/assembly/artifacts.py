"""What a run made besides text: media in results, activities, and ARTIFACT_* events."""

from dataclasses import dataclass

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import identifier, number, text
from otel_bridge.model import names
from otel_bridge.model.recent import Recent
from otel_bridge.model.span import Attributes, SpanEvent
from otel_bridge.sources.ag_ui.assembly.events import camel_fields, label
from otel_bridge.sources.ag_ui.assembly.payloads import compact_json, media_parts
from otel_bridge.sources.ag_ui.assembly.tree import Tree

_MOST_EVENTS = 64  # half of the 128 that the SDK keeps on a span. Later artifacts are still counted.
_REMEMBERED = 1000  # for their updates
_UNKNOWN = "unknown"


@dataclass(slots=True)
class _Artifact:
    type: str
    time_ns: int
    size: int | None = None


class Artifacts:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._first: list[_Artifact] = []
        self._by_id: Recent[str, _Artifact] = Recent(_REMEMBERED)
        self._types: dict[str, None] = {}
        self._count = 0
        self._bytes: int | None = None

    def add_media(self, content: object) -> None:
        for part in media_parts(content):
            source = camel_fields(part.get("source")) or part
            artifact = self._add(label(source, "mimeType") or part["type"])
            if data := text(source, "value") if source.get("type") == "data" else text(source, "data"):
                self._resize(artifact, len(data.rstrip("=")) * 3 // 4)  # base64

    def on_activity(self, event: Record) -> None:
        key = f"activity {identifier(event, 'messageId')}"
        known = self._by_id.get(key)
        artifact = self._by_id[key] = known or self._add(label(event, "activityType"))
        if "content" in event and not (known and event.get("replace") is False):
            self._resize(artifact, len(compact_json(event["content"])))

    def on_artifact(self, name: str, event: Record) -> None:
        fields = event | camel_fields(event.get("artifact"))
        key = identifier(fields, "artifactId", "id", "messageId")
        goes_on = name.endswith(("_CONTENT", "_DELTA", "_CHUNK", "_END", "_UPDATE", "_UPDATED"))
        artifact = self._by_id.get(key) if key or goes_on else None
        if artifact is None:
            kind = label(fields, "artifactType", "mimeType", "contentType", "kind")
            artifact = self._by_id[key] = self._add(kind or label(camel_fields(event.get("artifact")), "type"))
        body = next((fields[each] for each in ("delta", "content", "data") if fields.get(each) is not None), None)
        if (stated := number(fields, "sizeBytes") or number(fields, "size")) is not None:
            self._resize(artifact, int(stated))
        elif body is not None:
            size = len(body.encode(errors="replace") if type(body) is str else compact_json(body))
            is_piece = "delta" in fields or name.endswith(("_CONTENT", "_DELTA", "_CHUNK"))
            self._resize(artifact, size + (artifact.size or 0) * is_piece)

    def describe(self, attributes: Attributes) -> list[SpanEvent]:
        if self._count:
            attributes[names.ARTIFACTS] = self._count
            attributes[names.ARTIFACT_TYPES] = list(self._types)
        if self._bytes is not None:
            attributes[names.ARTIFACT_BYTES] = self._bytes
        events = []
        for artifact in self._first:
            about: Attributes = {names.ARTIFACT_TYPE: artifact.type}
            if artifact.size is not None:
                about[names.ARTIFACT_BYTES] = artifact.size
            events.append(SpanEvent(names.ARTIFACT_EVENT, artifact.time_ns, about))
        return events

    def _add(self, kind: str) -> _Artifact:
        artifact = _Artifact(kind or _UNKNOWN, self._tree.ns)
        self._count += 1
        if len(self._types) < _MOST_EVENTS:
            self._types[artifact.type] = None
        if len(self._first) < _MOST_EVENTS:
            self._first.append(artifact)
        return artifact

    def _resize(self, artifact: _Artifact, size: int) -> None:
        self._bytes = (self._bytes or 0) + size - (artifact.size or 0)
        artifact.size = size
