"""Counts what a run made besides text: media in results, activities, and ARTIFACT_* events."""

from dataclasses import dataclass

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import identifier, label, number, text
from otel_bridge.assembly.json_values import compact_json
from otel_bridge.model import names
from otel_bridge.model.recent import Recent
from otel_bridge.model.span import Attributes, SpanEvent
from otel_bridge.sources.ag_ui.assembly.events import camel_fields
from otel_bridge.sources.ag_ui.assembly.payloads import media_parts
from otel_bridge.sources.ag_ui.assembly.tree import IDS_REMEMBERED, MAX_RUN_EVENTS_PER_KIND, RunTree

_UNKNOWN_TYPE = "unknown"
# An event whose type ends in one of these carries one more piece of an artifact.
_PIECE_SUFFIXES = ("_CONTENT", "_DELTA", "_CHUNK")
# An event whose type ends in one of these is about an artifact that has begun already.
_CONTINUATION_SUFFIXES = (*_PIECE_SUFFIXES, "_END", "_UPDATE", "_UPDATED")


@dataclass(slots=True)
class _Artifact:
    """Describes one artifact. Its size is in bytes, and is None if the stream does not show it."""

    type: str
    time_ns: int
    size: int | None = None


class ArtifactTracker:
    """Follows the artifacts of one run. They make no spans, only attributes and events on the run's span."""

    def __init__(self, tree: RunTree) -> None:
        self._tree = tree
        self._earliest: list[_Artifact] = []  # Each of these gets a span event.
        self._by_id: Recent[str, _Artifact] = Recent(IDS_REMEMBERED)
        self._types: dict[str, None] = {}  # This is a set, in the order of first use.
        self._count = 0
        self._total_size: int | None = None

    def add_media(self, content: object) -> None:
        """Count each image, sound, video and file in the content of a message."""
        for part in media_parts(content):
            source = camel_fields(part.get("source")) or part
            artifact = self._add(label(source, "mimeType") or part["type"])
            data_field = "value" if source.get("type") == "data" else "data"
            if data := text(source, data_field):
                self._set_size(artifact, _size_of_base64(data))

    def on_activity(self, event: Record) -> None:
        key = f"activity {identifier(event, 'messageId')}"
        known = self._by_id.get(key)
        artifact = known or self._add(label(event, "activityType"))
        self._by_id[key] = artifact
        is_ignored_by_client = known is not None and event.get("replace") is False
        if "content" in event and not is_ignored_by_client:
            self._set_size(artifact, len(compact_json(event["content"])))

    def on_artifact(self, event_type: str, event: Record) -> None:
        """Handle any ARTIFACT_* event. The protocol does not define them, so several field names are tried."""
        nested = camel_fields(event.get("artifact"))
        fields = event | nested
        key = identifier(fields, "artifactId", "id", "messageId")
        artifact = None
        if key or event_type.endswith(_CONTINUATION_SUFFIXES):
            artifact = self._by_id.get(key)
        if artifact is None:
            artifact_type = label(fields, "artifactType", "mimeType", "contentType", "kind") or label(nested, "type")
            artifact = self._add(artifact_type)
            self._by_id[key] = artifact

        stated_size = number(fields, "sizeBytes") or number(fields, "size")
        if stated_size is not None:
            self._set_size(artifact, int(stated_size))
            return
        size = _size_of_body(fields)
        if size is None:
            return
        if "delta" in fields or event_type.endswith(_PIECE_SUFFIXES):
            size += artifact.size or 0
        self._set_size(artifact, size)

    def add_attributes(self, attributes: Attributes) -> None:
        """Add the number, the types and the total size of the artifacts to the run's attributes."""
        if self._count:
            attributes[names.ARTIFACTS] = self._count
            attributes[names.ARTIFACT_TYPES] = list(self._types)
        if self._total_size is not None:
            attributes[names.ARTIFACT_BYTES] = self._total_size

    def span_events(self) -> list[SpanEvent]:
        events = []
        for artifact in self._earliest:
            attributes: Attributes = {names.ARTIFACT_TYPE: artifact.type}
            if artifact.size is not None:
                attributes[names.ARTIFACT_BYTES] = artifact.size
            events.append(SpanEvent(names.ARTIFACT_EVENT, artifact.time_ns, attributes))
        return events

    def _add(self, artifact_type: str) -> _Artifact:
        artifact = _Artifact(artifact_type or _UNKNOWN_TYPE, self._tree.now_ns)
        self._count += 1
        self._types[artifact.type] = None
        if len(self._earliest) < MAX_RUN_EVENTS_PER_KIND:
            self._earliest.append(artifact)
        return artifact

    def _set_size(self, artifact: _Artifact, size: int) -> None:
        growth = size - (artifact.size or 0)
        self._total_size = (self._total_size or 0) + growth
        artifact.size = size


def _size_of_base64(data: str) -> int:
    """Return the number of bytes that a base64 text stands for, which is three for every four characters."""
    return len(data.rstrip("=")) * 3 // 4


def _size_of_body(fields: Record) -> int | None:
    """Return the number of bytes in the content that an event carries, or None if it carries none."""
    for key in ("delta", "content", "data"):
        body = fields.get(key)
        if type(body) is str:
            return len(body.encode(errors="replace"))
        if body is not None:
            return len(compact_json(body))
    return None
