"""What went into a function call and what came out, gathered from its events and the subscriber's notes."""

from itertools import islice
from typing import Any

from otel_bridge.assembly.assembler import Record
from otel_bridge.model import names
from otel_bridge.model.call_patterns import UNKNOWN, InputPattern
from otel_bridge.model.span import Attributes
from otel_bridge.privacy.secrets import MASK, names_a_secret
from otel_bridge.privacy.signatures import tidy_signature
from otel_bridge.sources.entity_events.assembly.entities import (
    DEEPEST,
    Entity,
    Reference,
    follow,
    is_entity,
    own_fields,
    references,
)
from otel_bridge.sources.entity_events.assembly.events import (
    EXECUTION,
    EXECUTION_RECORD,
    OUTPUT_KEYS,
    TRANSITION,
    VERSIONING,
)
from otel_bridge.sources.entity_events.assembly.patterns import Change, change_by_lineage, input_pattern, output_pattern
from otel_bridge.sources.entity_events.assembly.phases import time_spent
from otel_bridge.sources.entity_events.assembly.trees import Node

_ADDRESSED = "AddressReference"  # what events give as the type of an entity that was sent by its address
_MOST_REFERENCES = 1000
_CHANGED_IDS = {
    Change.CREATION: (names.CREATED_IDS, "created_entity_ids"),
    Change.MUTATION: (names.MODIFIED_IDS, "modified_entity_ids"),
    Change.DETACHMENT: (names.DETACHED_IDS, "detached_entity_ids"),
}


class Call:
    """An agent's tool call together with the execution under it, or an execution alone."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.execution = (
            node if node.name == EXECUTION else next((c for c in node.children if c.name == EXECUTION), None)
        )
        self._halves = [node] if self.execution in (None, node) else [node, self.execution or node]
        # Calls that the function makes have entities of their own.
        self._nodes = list(node.walk(lambda n: n is self.execution or not (n.name == EXECUTION or n.is_tool_call)))
        self._notes = [event.notes for each in self._nodes for event in each.events if event.notes]
        self._entities: dict[str, Entity] = {}
        raw = node.start.data.get("raw_parameters") if node.start else None
        self._arguments: Record | None = raw if isinstance(raw, dict) else None
        found = (each for name, value in (self._arguments or {}).items() for each in references(name, value))
        self._references = list(islice(found, _MOST_REFERENCES))
        self._learn_entities()
        input_ids = [each.entity_id for each in self._references] or self._first("input_entity_ids")
        self.inputs = list(map(self._entity, dict.fromkeys(input_ids)))
        self.succeeded = node.end is not None and not node.end.failed and not node.end.cancelled
        self.outputs = list(map(self._entity, dict.fromkeys(self._output_ids()))) if self.succeeded else []
        self._changes = self._find_changes()
        problems = self._note("problems", dict) or {}
        self._problems = {name: text for name, text in problems.items() if isinstance(text, str)}

    @property
    def error(self) -> str:
        """What the subscriber learnt from the registries."""
        return self._note("error", str) or "; ".join(f"{name}: {text}" for name, text in self._problems.items())

    @property
    def error_type(self) -> str:
        return self._note("error_type", str) or ""

    def attributes(self) -> Attributes:
        config_ids = [i for n in self._nodes for key in ("config_entity_id", "config_entity_ids") for i in n.texts(key)]
        records = (n.text("subject_id") for n in self._nodes if n.text("subject_type") == EXECUTION_RECORD)
        strategies = (text for n in self._nodes if (text := n.text("detected_strategy")))
        input_ids = [each.id for each in self.inputs]
        output_ids = [each.id for each in self.outputs]
        signature = self._note("signature", str)
        found: dict[str, Any] = {
            names.SIGNATURE: signature and tidy_signature(signature),
            names.STRATEGY: next(strategies, ""),
            names.EXECUTION_ID: next(iter(self._first("execution_record_id", "execution_id")), "") or next(records, ""),
            names.INPUT_PATTERN: self._input_pattern().value,
            names.INPUT_IDS: input_ids,
            names.INPUT_TYPES: [each.type or UNKNOWN for each in self.inputs],
            names.CONFIG_IDS: list(dict.fromkeys(config_ids)),
            names.OUTPUT_IDS: output_ids,
            names.OUTPUT_TYPES: [each.type or UNKNOWN for each in self.outputs],
            names.SIBLING_IDS: output_ids if len(output_ids) > 1 else [],
        }
        for change, (name, _) in _CHANGED_IDS.items():
            found[name] = [each.id for each in self.outputs if self._changes[each.id] is change]
        if self.succeeded:
            changes = [(each, self._changes[each.id]) for each in self.outputs]
            found[names.OUTPUT_PATTERN] = output_pattern(changes, {each.type for each in self._whole_inputs()}).value
        spent = time_spent(self.node, self.execution, {*input_ids, *config_ids}, set(output_ids))
        return {name: value for name, value in found.items() if value} | spent

    def arguments(self) -> Record | None:
        """As sent. An entity that was passed as an object is only named."""
        return None if self._arguments is None else {k: self._named(v) for k, v in self._arguments.items()}

    def resolutions(self) -> list[Record]:
        """How each argument that names an entity was resolved."""
        return list(map(self._resolution, self._references))

    def results(self) -> list[Record]:
        return [
            {"id": each.id, "type": each.type or UNKNOWN} | ({"fields": own_fields(each.data)} if each.data else {})
            for each in self.outputs
        ]

    def _resolution(self, reference: Reference) -> Record:
        entity = self._entity(reference.entity_id)
        found: Record = {"name": reference.name, "address": reference.address, "id": entity.id, "type": entity.type}
        found |= {"field": reference.path, "problem": self._problems.get(reference.name)}
        found = {key: value for key, value in found.items() if value}
        is_there, value = follow(entity.data, reference.path)
        if reference.path and is_there:
            is_secret = any(map(names_a_secret, (*reference.name.split("."), *reference.path.split("."))))
            found["value"] = MASK if is_secret else own_fields(value, 1)
        if "problem" in found and entity.data:
            found["available"] = list(own_fields(entity.data))
        return found

    def _named(self, value: Any, depth: int = 0) -> Any:
        if is_entity(value):
            return f"<{self._entity(value['ecs_id']).type or 'entity'} {value['ecs_id']}>"
        if isinstance(value, dict) and depth < DEEPEST:
            return {key: self._named(item, depth + 1) for key, item in value.items()}
        return (
            [self._named(item, depth + 1) for item in value] if isinstance(value, list) and depth < DEEPEST else value
        )

    def _learn_entities(self) -> None:
        """From the weakest evidence to the strongest."""
        for node in self._nodes:
            pairs = [*zip(node.texts("input_entity_ids"), node.texts("input_entity_types"), strict=False)]
            pairs += [(node.text(f"{role}_id"), node.text(f"{role}_type")) for role in ("subject", "entity")]
            for entity_id, kind in pairs:
                if entity_id and kind and kind != _ADDRESSED:
                    self._entity(entity_id).type = kind
        for reference in self._references:
            if reference.data is not None:
                self._entity(reference.entity_id).data = reference.data
        for notes in self._notes:
            noted = notes.get("entities")
            for entity_id, note in noted.items() if isinstance(noted, dict) else ():
                if isinstance(note, dict) and isinstance(note.get("type"), str) and is_entity(note.get("data")):
                    self._entity(entity_id).type = note["type"]
                    self._entity(entity_id).data = note["data"]

    def _output_ids(self) -> list[str]:
        ends = (half.end for half in self._halves if half.end)
        return next((ids for end in ends for key in OUTPUT_KEYS if (ids := end.texts(key))), [])

    def _find_changes(self) -> dict[str, Change]:
        parts = [part for each in self.inputs for part in islice(each.parts(), _MOST_REFERENCES)]
        changes = {each.id: change_by_lineage(each, self.inputs, parts) for each in self.outputs}
        for change, (_, key) in _CHANGED_IDS.items():
            changes |= {each: change for each in self._first(key) if changes.get(each) is Change.UNKNOWN}
        # Without lineages, the registry's work is the evidence. It makes a root of what is new or detached, which
        # the inputs' contents tell apart. It gives a mutated input a new id, and does not make a root of that.
        promoted = {node.text("subject_id") for node in self._nodes if node.name == TRANSITION}
        versioned = {node.text("subject_id") for node in self._nodes if node.name == VERSIONING}
        unknown = [each for each in self.outputs if changes[each.id] is Change.UNKNOWN]
        if all(each.data for each in self.inputs):
            changes |= {each.id: Change.CREATION for each in unknown if each.id in promoted}
        successors = [each for each in unknown if each.id not in promoted]
        predecessors = [each for each in self.inputs if each.id in versioned and each.id not in changes]
        if len(successors) == len(predecessors):
            changes |= {each.id: Change.MUTATION for each in successors}
            if len(successors) == 1:
                successors[0].type = successors[0].type or predecessors[0].type
        return changes

    def _input_pattern(self) -> InputPattern:
        if self._arguments is not None:
            return input_pattern(self._references)
        kinds = self._first("input_entity_types")
        if not kinds or _ADDRESSED in kinds:  # nothing says whether an address named a field
            return InputPattern.UNKNOWN
        return input_pattern([Reference("", each.id) for each in self.inputs])

    def _whole_inputs(self) -> list[Entity]:
        lenders = {each.entity_id for each in self._references} - {r.entity_id for r in self._references if not r.path}
        return [each for each in self.inputs if each.id not in lenders]

    def _entity(self, entity_id: str) -> Entity:
        return self._entities.get(entity_id) or self._entities.setdefault(entity_id, Entity(entity_id))

    def _first(self, *keys: str) -> list[str]:
        return next((texts for half in self._halves for key in keys if (texts := half.texts(key))), [])

    def _note(self, key: str, kind: type) -> Any:
        return next((notes[key] for notes in self._notes if isinstance(notes.get(key), kind) and notes[key]), None)
