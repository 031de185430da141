"""A signature leaves at every content level, so it keeps no value."""

import pytest

from otel_bridge.privacy.signatures import tidy_signature


@pytest.mark.parametrize(
    ("signature", "expected"),
    [
        ("(a: pkg.A, *, b: int = 3) -> pkg.B", "(a: A, *, b: int = ...) -> B"),
        ("(a='x,private)', b=f(1, 2))", "(a = ..., b = ...)"),
        ("(a: list[Annotated[int, Field(default=3), 'private']])", "(a: list[int])"),
        ("(token: str = 'private')", "(token)"),
    ],
)
def test_names_and_types_stay(signature, expected):
    assert tidy_signature(signature) == expected


def test_a_value_inside_a_postponed_annotation_is_removed():
    tidied = tidy_signature("""(a: "Annotated[str, Field(default='private')]", b: 'int')""")
    assert tidied.endswith(", b: 'int')")
    assert "private" not in tidied
