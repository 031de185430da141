"""Several commands share these flags."""

import os
import re
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Sequence

from otel_bridge.cli.messages import warn
from otel_bridge.model.errors import BridgeError
from otel_bridge.model.viewers import Viewer
from otel_bridge.privacy.level import Level
from otel_bridge.settings.config_file import current_directory
from otel_bridge.settings.endpoint import DEFAULT_URL, PROTOCOLS
from otel_bridge.settings.folders import config_file
from otel_bridge.settings.load import KEYS, Settings, load_settings
from otel_bridge.settings.repository import check_home, guarded_names, set_by_repository, without_repository
from otel_bridge.settings.standard import SDK_DISABLED, is_sdk_disabled, variable_warnings
from otel_bridge.settings.viewer_needs import unmet_needs
from otel_bridge.sources.registry import agent_names, format_names, variables_reader

ALL_AGENTS = "all"


def add_input_arguments(parser: ArgumentParser) -> None:
    """Add the flags that say what to read, and how."""
    formats = format_names()
    parser.add_argument("paths", nargs="*", metavar="PATH", help="files, folders or - (default: the agents' histories)")
    how_to_read = parser.add_mutually_exclusive_group()
    how_to_read.add_argument("--mapping", metavar="FILE", help="read your own event log as this TOML file describes it")
    how_to_read.add_argument(
        "--format",
        choices=formats,
        metavar="NAME",
        help=f"read every file as one of {', '.join(formats)} (default: recognise each)",
    )
    parser.add_argument(
        "--zone",
        help="the time zone for showing times, and for those that name none: UTC, +02:00, Europe/Oslo (default: local)",
    )
    parser.add_argument("--stall-ms", metavar="MS", help="the gap in a stream that counts as a stall (default: 500)")
    add_agent_argument(parser, agent_names(), "every history that is found")


def add_agent_argument(parser: ArgumentParser, names: Sequence[str], default: str) -> None:
    """Add `--agent`, which accepts these names."""
    parser.add_argument(
        "--agent",
        action="append",
        choices=[*names, ALL_AGENTS],
        metavar="NAME",
        help=f"{', '.join(names)} or {ALL_AGENTS}; may be repeated (default: {default})",
    )


def add_delivery_arguments(parser: ArgumentParser, *, content: bool = True) -> None:
    """Add the flags that say where spans go, and with `content` what they may hold."""
    parser.epilog = (
        "config.toml and OTELBRIDGE_* or OTEL_* variables change the defaults. `otel-bridge status` names the file."
    )
    parser.add_argument("--endpoint", metavar="URL", help=f"the OTLP backend (default: {DEFAULT_URL})")
    parser.add_argument(
        "--protocol", choices=PROTOCOLS, help="(default: grpc for grpc:// and port 4317, else http/protobuf)"
    )
    parser.add_argument(
        "--header", action="append", type=_header, metavar="NAME=VALUE", help="send this header; may be repeated"
    )
    parser.add_argument("--account", metavar="NAME", help="a name that tells this account from others at the endpoint")
    if content:
        parser.add_argument(
            "--content",
            choices=tuple(map(str, Level)),
            help="how much of prompts, commands and results is sent (default: none)",
        )
        parser.add_argument(
            "--service-name", metavar="NAME", help="the service to send as (default: the source's, such as claude-code)"
        )
        parser.add_argument(
            "--attribute",
            action="append",
            type=_attribute,
            metavar="KEY=VALUE",
            help="label every span with this resource attribute; may be repeated",
        )
        parser.add_argument(
            "--identify", action=BooleanOptionalAction, help="label every span with user.name and host.name"
        )
        parser.add_argument(
            "--viewer", choices=tuple(map(str, Viewer)), help="add the attributes that this viewer needs"
        )


def flags_of(arguments: Namespace) -> dict[str, object]:
    """Return the settings that were given as flags."""
    flags = {key: getattr(arguments, key, None) for key in KEYS}
    if headers := getattr(arguments, "header", None):
        flags["headers"] = dict(headers)
    if attributes := getattr(arguments, "attribute", None):
        flags["resource_attributes"] = dict(attributes)
    return {key: value for key, value in flags.items() if value is not None}


def settings_of(arguments: Namespace) -> Settings:
    """Load the settings, with the flags laid over them."""
    return load_settings(command_environment(), **flags_of(arguments))


def command_environment() -> dict[str, str]:
    """Return the variables from which a command takes its settings. Warn of each standard one that cannot be used."""
    environment = trusted_environment()
    for warning in variable_warnings(environment):
        warn(warning)
    return environment


def trusted_environment() -> dict[str, str]:
    """Return our variables without those that a repository may not set, since an agent may be running this command."""
    guarded = guarded_names(os.environ)
    in_files = set_by_repository(current_directory(), variables_reader()) if guarded else {}
    allowed = without_repository(os.environ, [name for name in guarded if name in in_files], {})
    check_home(os.environ, allowed, current_directory(), config_file())
    return allowed


def require_endpoint(settings: Settings) -> None:
    """Stop a command if a standard variable leaves unclear who gets the spans, and say what a viewer would miss."""
    if settings.endpoint.problem:
        raise BridgeError(f"{settings.endpoint.problem}. Correct it or unset it.")
    for need in unmet_needs(settings.viewer, settings.endpoint):
        warn(need)


def may_send(settings: Settings) -> bool:
    """Tell whether a command may send spans, and say so if the user has switched that off."""
    if is_sdk_disabled(os.environ):
        warn(f"{SDK_DISABLED} is true, so nothing is sent.")
        return False
    require_endpoint(settings)
    return True


def positive_number(text: str) -> int:
    """Read the value of a flag that counts something."""
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError("must be a whole number above 0")
    return int(text)


def _attribute(text: str) -> tuple[str, str]:
    key, equals_sign, value = text.partition("=")
    if not (key.strip() and equals_sign):
        raise ArgumentTypeError("must have the form KEY=VALUE")
    return key.strip(), value


def _header(text: str) -> tuple[str, str]:
    match = re.fullmatch(r"([^=:]+)[=:](.*)", text, re.DOTALL)
    if match is None:
        raise ArgumentTypeError("must have the form NAME=VALUE")
    return match[1].strip(), match[2].strip()
