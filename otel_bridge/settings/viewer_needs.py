"""Each viewer takes spans at an address of its own, and some need a header. This module says what is missing."""

from collections.abc import Iterator

from otel_bridge.model.viewers import Viewer
from otel_bridge.settings.endpoint import GRPC, JSON, Endpoint

_MLFLOW_HEADER = "x-mlflow-experiment-id"
_LANGFUSE_PATH = "/api/public/otel"


def unmet_needs(viewer: Viewer, endpoint: Endpoint) -> list[str]:
    """Return a sentence for each thing that would keep the viewer from taking spans at this endpoint.

    They are only advice, since a Collector in between may make up for all of them.
    """
    if viewer is Viewer.PHOENIX:
        return list(_needs_of_phoenix(endpoint))
    if viewer is Viewer.MLFLOW:
        return list(_needs_of_mlflow(endpoint))
    if viewer is Viewer.LANGFUSE:
        return list(_needs_of_langfuse(endpoint))
    return []


def _needs_of_phoenix(endpoint: Endpoint) -> Iterator[str]:
    if endpoint.may_be_local_jaeger and endpoint.protocol != GRPC:
        yield "Phoenix takes spans at the address of its page, as in --endpoint http://localhost:6006."
    if endpoint.protocol == JSON:
        yield "Phoenix refuses JSON. Use --protocol http/protobuf."


def _needs_of_mlflow(endpoint: Endpoint) -> Iterator[str]:
    if endpoint.may_be_local_jaeger or endpoint.protocol == GRPC:
        yield "MLflow takes spans over HTTP at the address of its page, as in --endpoint http://localhost:5000."
    if not _has_header(endpoint, _MLFLOW_HEADER):
        yield f"MLflow refuses spans without the id of an experiment, as in --header {_MLFLOW_HEADER}=0."


def _needs_of_langfuse(endpoint: Endpoint) -> Iterator[str]:
    if _LANGFUSE_PATH not in endpoint.address or endpoint.protocol == GRPC:
        yield f"Langfuse takes spans over HTTP, as in --endpoint https://cloud.langfuse.com{_LANGFUSE_PATH}."
    if not _has_header(endpoint, "authorization"):
        yield "Langfuse needs --header 'Authorization=Basic KEYS', where KEYS is PUBLIC_KEY:SECRET_KEY in base64."


def _has_header(endpoint: Endpoint, name: str) -> bool:
    return name in map(str.lower, endpoint.headers)
