"""What all the spans from one decorated function or one `with` block have in common."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from otel_bridge.model import names
from otel_bridge.model.span import OPERATIONS, Attributes, Kind, Timing, span_name
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.signatures import tidy_signature

AGENTS = (Kind.ROUND, Kind.AGENT)
_SUBJECTS = {Kind.ROUND: names.AGENT_NAME, Kind.AGENT: names.AGENT_NAME, Kind.TOOL: names.TOOL_NAME}
_INHERITED = (names.AGENT_NAME, names.SESSION_ID, names.CONVERSATION_ID)


class Site:
    __slots__ = ("_extra", "_function", "_signature", "_subject", "attributes", "bequest", "kind", "name", "policy")

    def __init__(
        self, kind: Kind, subject: object, extra: Mapping[str, object], function: Callable[..., Any] | None = None
    ) -> None:
        self.kind = kind
        self.policy: ContentPolicy | None = None  # under which the next three were made
        self.name = ""
        self.attributes: Attributes = {}
        self.bequest: Attributes = {}  # for the spans below
        self._subject = subject
        self._extra = extra
        self._function = function
        self._signature: inspect.Signature | None = None

    def prepare(self, policy: ContentPolicy) -> None:
        """Left until there is a span to make, so that an untraced program does not pay for it."""
        kind = self.kind
        subject = str(self._subject)
        function = self._function
        attributes: Attributes = {names.KIND: kind.value, names.TIMING: Timing.MEASURED.value}
        if kind in _SUBJECTS:
            attributes |= {names.OPERATION: OPERATIONS[kind], _SUBJECTS[kind]: subject}
        attributes |= {name: str(value) for name, value in self._extra.items() if value is not None}
        if function is not None:
            parts = getattr(function, "__module__", None), getattr(function, "__qualname__", subject)
            attributes[names.CODE_FUNCTION] = ".".join(filter(None, parts))
            with suppress(TypeError, ValueError, NameError):  # some built-in functions have none
                self._signature = inspect.signature(function)
                attributes[names.SIGNATURE] = _describe(self._signature)
        policy.clean(attributes)
        self.name = policy.label(span_name(kind, subject))
        self.attributes = attributes
        self.bequest = {name: attributes[name] for name in _INHERITED if name in attributes}
        self.policy = policy

    def bind(self, positional: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
        """The arguments by name, without `self`."""
        if self._signature is not None:
            with suppress(TypeError):
                bound = self._signature.bind(*positional, **keywords).arguments
                if next(iter(self._signature.parameters), "") in ("self", "cls"):
                    bound.pop(next(iter(self._signature.parameters)), None)
                for name, parameter in self._signature.parameters.items():
                    if parameter.kind is parameter.VAR_KEYWORD:
                        bound |= bound.pop(name, {})
                return bound
        # Without their names, nothing would tell that one of the positional arguments is a password.
        return keywords


def _describe(signature: inspect.Signature) -> str:
    """Runs the `repr` of no default value, and shows a postponed annotation without its quotes."""
    parameters = [
        each.replace(default=each.empty if each.default is each.empty else 0, annotation=_unquoted(each.annotation))
        for each in signature.parameters.values()
    ]
    returns = _unquoted(signature.return_annotation)
    return tidy_signature(str(signature.replace(parameters=parameters, return_annotation=returns)))


class _Unquoted(str):
    def __repr__(self) -> str:
        return str(self)


def _unquoted(annotation: object) -> object:
    return _Unquoted(annotation) if isinstance(annotation, str) else annotation
