"""The description of a fault says where it happened, and quotes no users' text."""

import json
import re

import pytest

from otel_bridge.faults.description import describe_fault
from otel_bridge.model.errors import BridgeError


def test_a_fault_is_described_by_its_type_and_line():
    with pytest.raises(KeyError) as raised:
        raise KeyError("a user's words")
    assert describe_fault(raised.value) == f"KeyError at test_description.py:{raised.tb.tb_lineno}"


def test_the_three_innermost_frames_are_named_from_the_inside_out():
    with pytest.raises(json.JSONDecodeError) as raised:
        json.loads("a user's words")
    expected = r"JSONDecodeError at decoder\.py:\d+ < decoder\.py:\d+ < __init__\.py:\d+"
    assert re.fullmatch(expected, describe_fault(raised.value))


def test_an_error_that_was_never_raised_is_only_named():
    assert describe_fault(ValueError("a user's words")) == "ValueError"


def test_our_own_error_is_quoted():
    assert describe_fault(BridgeError("config.toml is a folder")) == "config.toml is a folder"
