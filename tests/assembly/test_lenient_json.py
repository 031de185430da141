"""JSON that msgspec refuses costs only the part that is wrong."""

from typing import Annotated

import msgspec
import pytest

from otel_bridge.assembly.lenient_json import fit, load


class Part(msgspec.Struct):
    """This record has a required field and a constrained one."""

    id: str
    size: Annotated[int, msgspec.Meta(ge=0)] | None = None


class Whole(msgspec.Struct, rename="camel"):
    """This record has a renamed field, a union and an undecoded field."""

    user_name: str = ""
    parts: str | list[Part] | None = None
    raw: msgspec.Raw = msgspec.Raw(b"null")


def test_only_the_innermost_misfit_is_removed():
    value = {"userName": 7, "parts": [{"id": "a", "size": -1}, 5, {"id": "b", "size": 2}], "raw": [1], "new": 1}
    record, misfits = fit(value, msgspec.json.Decoder(Whole))
    assert record == Whole("", [Part("a"), Part("b", 2)], msgspec.Raw(b"[1]"))
    assert misfits == ["userName", "parts[0].size", "parts[1]"]


def test_an_object_that_loses_a_required_field_is_removed():
    record, misfits = fit({"parts": [{"id": 1}, {"id": "b"}]}, msgspec.json.Decoder(Whole))
    assert record.parts == [Part("b")]
    assert misfits == ["parts[0].id", "parts[0]"]


def test_a_lax_decoder_keeps_what_it_can_convert():
    value = {"userName": [], "parts": [{"id": "a", "size": "3"}]}
    assert fit(value, msgspec.json.Decoder(Whole, strict=False)) == (Whole("", [Part("a", 3)]), ["userName"])


def test_a_record_that_cannot_be_made_to_fit_is_an_error():
    with pytest.raises(msgspec.ValidationError):
        fit({"id": 1}, msgspec.json.Decoder(Part))


@pytest.mark.parametrize(
    ("data", "value"),
    [
        (b'["\\ud83d", NaN]', ["\ufffd", None]),
        ('["é"]'.encode("utf-8-sig"), ["é"]),
        ('["é"]'.encode("utf-16"), ["é"]),
        (b'["caf\xe9"]', ["caf\ufffd"]),
        (b'["cut', None),
        (b"", None),
    ],
)
def test_load(data, value):
    assert load(data) == value
