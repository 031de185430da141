"""Entities as they appear in arguments and in the subscriber's notes, and the addresses that name them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from otel_bridge.assembly.assembler import Record

_ADDRESS = re.compile(r"@([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})(?:\.(.{1,200}))?", re.IGNORECASE)
DEEPEST = 20  # as deep as the subscriber copies a value
_BOOKKEEPING = frozenset(
    {
        *("ecs_id", "live_id", "created_at", "forked_at", "previous_ecs_id", "lineage_id", "old_ids", "old_ecs_id"),
        *("root_ecs_id", "root_live_id", "from_storage", "attribute_source", "derived_from_function"),
        *("derived_from_execution_id", "sibling_output_entities", "output_index"),
    }
)


@dataclass(slots=True)
class Entity:
    id: str
    type: str = ""
    data: Record = field(default_factory=dict)  # all its fields; empty if the log does not have them

    @property
    def lineage(self) -> str:
        lineage = self.data.get("lineage_id")
        return lineage if isinstance(lineage, str) else ""

    def descends_from(self, other: "Entity") -> bool:
        earlier = self.data.get("old_ids")
        is_version = isinstance(earlier, list) and other.id in earlier
        return self.id == other.id or is_version or (bool(self.lineage) and self.lineage == other.lineage)

    def parts(self) -> Iterator["Entity"]:
        """The entities inside this one, at any depth."""
        stack: list[Any] = list(self.data.values())
        while stack:
            value = stack.pop()
            if is_entity(value):
                yield Entity(value["ecs_id"], data=value)
            stack += value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


@dataclass(frozen=True, slots=True)
class Reference:
    """An argument, or a part of one, that names an entity."""

    name: str  # `parcel`, `parcels[0]`, `options.route`
    entity_id: str
    path: str = ""  # of the borrowed field
    address: str = ""  # empty for an entity that was passed as an object
    data: Record | None = None  # of such an object


def is_entity(value: object) -> bool:
    return isinstance(value, dict) and isinstance(value.get("ecs_id"), str) and "lineage_id" in value


def references(name: str, value: Any, depth: int = 0) -> Iterator[Reference]:
    if isinstance(value, str):
        if match := _ADDRESS.fullmatch(value):
            yield Reference(name, match[1].lower(), match[2] or "", value)
    elif is_entity(value):
        yield Reference(name, value["ecs_id"], data=value)
    elif isinstance(value, dict) and depth < DEEPEST:
        for key, item in value.items():
            yield from references(f"{name}.{key}", item, depth + 1)
    elif isinstance(value, list) and depth < DEEPEST:
        for index, item in enumerate(value):
            yield from references(f"{name}[{index}]", item, depth + 1)


def own_fields(value: Any, depth: int = 0) -> Any:
    """`value` without the framework's bookkeeping. An entity inside another keeps its id."""
    if depth >= DEEPEST:
        return value
    if isinstance(value, list):
        return [own_fields(item, depth + 1) for item in value]
    if not isinstance(value, dict):
        return value
    if is_entity(value):
        kept = {key: item for key, item in value.items() if key not in _BOOKKEEPING and (item or key != "untyped_data")}
        value = {"ecs_id": value["ecs_id"]} | kept if depth else kept
    return {key: own_fields(item, depth + 1) for key, item in value.items()}


def follow(data: Any, path: str) -> tuple[bool, Any]:
    """Whether there is a value at this path of fields, keys and indexes, and the value."""
    for step in path.split("."):
        if isinstance(data, list) and step.isdecimal() and int(step) < len(data):
            data = data[int(step)]
        elif isinstance(data, dict) and step in data:
            data = data[step]
        else:
            return False, None
    return True, data
