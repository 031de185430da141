"""These lines of `status` say which settings apply in the current folder. They show no header's value."""

from collections.abc import Iterator, Sequence

from otel_bridge.cli.arguments import trusted_environment
from otel_bridge.extension.live import Live
from otel_bridge.model.viewers import Viewer
from otel_bridge.settings.config_file import current_directory, heading_of
from otel_bridge.settings.load import KEYS, Settings, load_settings
from otel_bridge.settings.repository import guarded_names, set_by_repository
from otel_bridge.settings.viewer_needs import unmet_needs
from otel_bridge.sources.registry import variables_reader
from otel_bridge.views.text import counted

_VARIABLES = [f"OTELBRIDGE_{key.upper()}" for key in KEYS]


def variables_from_agents(agents: Sequence[Live]) -> dict[str, str]:
    """Return the settings that the agents' own files put into the environment of their sessions."""
    variables: dict[str, str] = {}
    for live in agents:
        variables |= {name: value for name, value in live.session_variables().items() if name in _VARIABLES}
    return variables


def settings_of_hooks(agents: Sequence[Live]) -> Settings:
    """Return the settings of a session that is started from this shell. It gets no flag and no standard variable."""
    environment = trusted_environment() | variables_from_agents(agents)
    return load_settings({name: value for name, value in environment.items() if not name.startswith("OTEL_")})


def describe_settings(settings: Settings, agents: Sequence[Live]) -> Iterator[str]:
    """Say what applies here, and where it comes from."""
    yield f"{settings.config}; content level {settings.content}"
    if settings.projects:
        yield f"this folder has the settings of {' and '.join(map(heading_of, settings.projects))}"
    environment = trusted_environment()
    if variables := [name for name in _VARIABLES if environment.get(name)]:
        yield f"this shell sets {', '.join(variables)}, which only the sessions that it starts will have"
    for live in agents:
        if given := variables_from_agents([live]):
            yield f"{live.title}'s settings set {', '.join(given)}, which only its sessions will have"
    if settings.endpoint.headers:
        yield f"headers: {', '.join(settings.endpoint.headers)}"
    if labels := _labels(settings):
        yield f"labels: {', '.join(labels)}"
    if settings.viewer is not Viewer.NONE:
        yield f"spans have the attributes for {settings.viewer}"
        yield from unmet_needs(settings.viewer, settings.endpoint)
    if settings.mask:
        yield f"{counted(len(settings.mask), 'mask')} of your own"

    in_files = set_by_repository(current_directory(), variables_reader())
    if distrusted := [name for name in guarded_names(in_files) if name.startswith("OTELBRIDGE_")]:
        rule = "it can label spans, add masks and lower the content level, and nothing else"
        yield f"a file in this repository sets {', '.join(distrusted)}; {rule}"


def _labels(settings: Settings) -> list[str]:
    labels = [f"service {settings.service_name}"] if settings.service_name else []
    return labels + [f"{name}={value}" for name, value in settings.resource_attributes.items()]
