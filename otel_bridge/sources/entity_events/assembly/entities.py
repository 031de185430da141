"""This module reads entities as they appear in arguments and in notes, and the addresses that name them.

An address is a string such as `@<uuid>` for a whole entity, or `@<uuid>.route.origin` for one of its fields.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from otel_bridge.assembly import fields
from otel_bridge.assembly.assembler import Record

MAX_DEPTH = 20  # The subscriber copies values no deeper.

# Real paths are a few words long, so a string with over 200 characters after the id is taken for ordinary text.
_ADDRESS = re.compile(r"@([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})(?:\.(.{1,200}))?", re.IGNORECASE)

# The framework gives these fields to every entity.
_FRAMEWORK_FIELDS = frozenset(
    {
        "attribute_source",
        "created_at",
        "derived_from_execution_id",
        "derived_from_function",
        "ecs_id",
        "forked_at",
        "from_storage",
        "lineage_id",
        "live_id",
        "old_ecs_id",
        "old_ids",
        "output_index",
        "previous_ecs_id",
        "root_ecs_id",
        "root_live_id",
        "sibling_output_entities",
    }
)


@dataclass(slots=True)
class Entity:
    """This is one version of an entity. The type and the data are empty if the log does not have them."""

    id: str
    type: str = ""
    data: Record = field(default_factory=dict)

    @property
    def short_name(self) -> str:
        """This names the entity by its type and the first group of its UUID, as in `Parcel|e18f2412`."""
        return f"{self.type or 'entity'}|{self.id[:8]}"

    @property
    def lineage_id(self) -> str:
        """All versions of one entity share this id."""
        return fields.text(self.data, "lineage_id")

    def is_version_of(self, other: "Entity") -> bool:
        """Tell whether the two are the same entity, before or after a change."""
        if self.id == other.id or other.id in fields.sequence(self.data, "old_ids"):
            return True
        return bool(self.lineage_id) and self.lineage_id == other.lineage_id

    def parts(self) -> Iterator["Entity"]:
        """Yield the entities inside this one, at any depth."""
        stack: list[Any] = list(self.data.values())
        while stack:
            value = stack.pop()
            if is_entity(value):
                yield Entity(value["ecs_id"], data=value)
            if isinstance(value, dict):
                stack.extend(value.values())
            elif isinstance(value, list):
                stack.extend(value)


@dataclass(frozen=True, slots=True)
class Reference:
    """A reference is an argument, or a part of one, that names an entity."""

    name: str  # Examples are `parcel`, `parcels[0]` and `options.route`.
    entity_id: str
    path: str = ""  # This leads to the borrowed field. It is empty for a whole entity.
    address: str = ""  # This is empty for an entity that was passed as an object.
    data: Record | None = None  # These are the fields of such an object.


def is_entity(value: object) -> bool:
    """Tell whether a value is a serialized entity."""
    return isinstance(value, dict) and isinstance(value.get("ecs_id"), str) and "lineage_id" in value


def references_in(arguments: Record) -> Iterator[Reference]:
    """Yield every reference to an entity in a call's arguments."""
    for name, value in arguments.items():
        yield from _references(name, value, depth=0)


def without_framework_fields(value: Any, depth: int = 0) -> Any:
    """Return a value with only the user's own fields in its entities. An entity inside another keeps its id."""
    if depth >= MAX_DEPTH:
        return value
    if isinstance(value, list):
        return [without_framework_fields(item, depth + 1) for item in value]
    if not isinstance(value, dict):
        return value
    if is_entity(value):
        value = _own_fields(value, keep_id=depth > 0)
    return {key: without_framework_fields(item, depth + 1) for key, item in value.items()}


def value_at(data: Any, path: str) -> Any:
    """Return the value at a path of fields, keys and indexes, or raise LookupError if there is none."""
    for step in path.split("."):
        if isinstance(data, list) and step.isdecimal():
            data = data[int(step)]
        elif isinstance(data, dict):
            data = data[step]
        else:
            raise LookupError(step)
    return data


def _references(name: str, value: Any, depth: int) -> Iterator[Reference]:
    if isinstance(value, str):
        if match := _ADDRESS.fullmatch(value):
            yield Reference(name, match[1].lower(), path=match[2] or "", address=value)
    elif is_entity(value):
        yield Reference(name, value["ecs_id"], data=value)
    elif isinstance(value, dict) and depth < MAX_DEPTH:
        for key, item in value.items():
            yield from _references(f"{name}.{key}", item, depth + 1)
    elif isinstance(value, list) and depth < MAX_DEPTH:
        for index, item in enumerate(value):
            yield from _references(f"{name}[{index}]", item, depth + 1)


def _own_fields(entity: Record, *, keep_id: bool) -> Record:
    own = {"ecs_id": entity["ecs_id"]} if keep_id else {}
    for key, value in entity.items():
        is_unused = key == "untyped_data" and not value  # Every entity has this field, for the user to fill.
        if key not in _FRAMEWORK_FIELDS and not is_unused:
            own[key] = value
    return own
