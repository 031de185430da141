"""A template holds what all the spans of one decorated function, or of one `with` block, have in common."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from otel_bridge.model import names
from otel_bridge.model.prices import parse_model_name
from otel_bridge.model.span import FUNCTION_TOOL, OPERATIONS, Attributes, Kind, Timing, span_name
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.signatures import tidy_signature

# For these kinds, the conventions have an attribute for the name of what is called.
_SUBJECT_ATTRIBUTES = {
    Kind.ROUND: names.AGENT_NAME,
    Kind.AGENT: names.AGENT_NAME,
    Kind.MODEL: names.REQUEST_MODEL,
    Kind.TOOL: names.TOOL_NAME,
}
# A span passes these on to our spans below it.
_INHERITED_NAMES = (names.AGENT_NAME, names.SESSION_ID, names.CONVERSATION_ID)


class SpanTemplate:
    """A template works out a span's name and fixed attributes once, so that each call only has to copy them.

    `name`, `attributes` and `inherited_attributes` are empty until `prepare` has run. `policy` is the content policy
    under which they were masked.
    """

    __slots__ = (
        "_extra_attributes",
        "_function",
        "_signature",
        "_subject",
        "attributes",
        "inherited_attributes",
        "kind",
        "name",
        "policy",
        "session",
    )

    def __init__(
        self,
        kind: Kind,
        subject: object,
        extra_attributes: Mapping[str, object],
        function: Callable[..., Any] | None = None,
    ) -> None:
        self.kind = kind
        # Two sessions must not share their turns because their ids are masked alike, so this is the id as it was given.
        self.session = extra_attributes.get(names.SESSION_ID)
        self.policy: ContentPolicy | None = None
        self.name = ""
        self.attributes: Attributes = {}
        self.inherited_attributes: Attributes = {}
        self._subject = subject
        self._extra_attributes = extra_attributes
        self._function = function
        self._signature: inspect.Signature | None = None

    def prepare(self, policy: ContentPolicy) -> None:
        """Work out the name and the attributes, and mask them.

        This is left until there is a span to make, so that a program that is not traced does not pay for it.
        """
        subject = str(self._subject)
        attributes: Attributes = {names.KIND: self.kind.value, names.TIMING: Timing.MEASURED.value}
        if self.kind in _SUBJECT_ATTRIBUTES:
            attributes[names.OPERATION] = OPERATIONS[self.kind]
            if subject:
                attributes[_SUBJECT_ATTRIBUTES[self.kind]] = subject
        if self.kind is Kind.MODEL and (provider := _provider_of(subject)):
            attributes[names.PROVIDER] = provider
        if self.kind is Kind.TOOL:
            attributes[names.TOOL_TYPE] = FUNCTION_TOOL

        for name, value in self._extra_attributes.items():
            if value is not None:
                attributes[name] = str(value)

        if self._function is not None:
            attributes[names.CODE_FUNCTION] = _qualified_name(self._function, subject)
            with suppress(TypeError, ValueError, NameError):  # Some built-in functions have no signature.
                self._signature = inspect.signature(self._function)
                attributes[names.SIGNATURE] = _format_signature(self._signature)

        policy.clean(attributes)
        self.name = policy.label(span_name(self.kind, subject))
        self.attributes = attributes
        self.inherited_attributes = {name: attributes[name] for name in _INHERITED_NAMES if name in attributes}
        # This comes last, because it tells other threads that the template is ready.
        self.policy = policy

    def arguments_by_name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments of one call by name, without `self` or `cls`.

        Positional arguments whose names are unknown are left out, since nothing would tell that one is a password.
        """
        if self._signature is None:
            return kwargs

        try:
            arguments = self._signature.bind(*args, **kwargs).arguments
        except TypeError:
            return kwargs

        parameters = self._signature.parameters
        first_name = next(iter(parameters), "")
        if first_name in ("self", "cls"):
            arguments.pop(first_name, None)

        for name, parameter in parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                arguments.update(arguments.pop(name, {}))
        return arguments


def _provider_of(model: str) -> str:
    """Return the provider that a model's name shows. Many servers take the names of OpenAI's models."""
    name = parse_model_name(model)
    return name.provider or ("anthropic" if name.is_claude else "")


def _qualified_name(function: Callable[..., Any], default_name: str) -> str:
    """Return a name such as `shop.Cart.add`. A callable object or a partial has no name of its own."""
    module = getattr(function, "__module__", None)
    name = getattr(function, "__qualname__", default_name)
    return ".".join(part for part in (module, name) if part)


def _format_signature(signature: inspect.Signature) -> str:
    """Return the signature as text, without running the `repr` of any default value."""
    parameters = []
    for parameter in signature.parameters.values():
        if parameter.default is not parameter.empty:
            parameter = parameter.replace(default=...)
        parameters.append(parameter.replace(annotation=_without_quotes(parameter.annotation)))

    return_annotation = _without_quotes(signature.return_annotation)
    return tidy_signature(str(signature.replace(parameters=parameters, return_annotation=return_annotation)))


class _UnquotedAnnotation(str):
    """A postponed annotation is a string, which `inspect` would print in quotes. This one prints without them."""

    def __repr__(self) -> str:
        return str(self)


def _without_quotes(annotation: object) -> object:
    if isinstance(annotation, str):
        return _UnquotedAnnotation(annotation)
    return annotation
