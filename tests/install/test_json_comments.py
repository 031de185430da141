"""Comments survive any edit of the JSON around them."""

import json

import pytest

from otel_bridge.install.json_comments import blank_comments, rewrite_with_comments

TEXTS = [
    '{\n  "a": 1 // one\n}\n',
    "{ // one\n}",
    "// one\n",
    '{"a": /* one */ [1, 2 // two\n], "b": "// no comment"}',
    '{\n  "hooks": {\n    // one\n  },\n  /* two\n     lines */\n  "a": 1\n}',
]


@pytest.mark.parametrize("text", TEXTS)
@pytest.mark.parametrize("value", [{}, {"a": 1}, {"a": [1], "hooks": {"Stop": [{"hooks": []}]}}])
def test_the_value_is_right_and_no_comment_is_lost(text, value):
    new_text = rewrite_with_comments(text, value)
    assert json.loads(blank_comments(new_text)) == value
    assert [new_text.count(word) for word in ("one", "two")] == [text.count(word) for word in ("one", "two")]


def test_a_comment_stays_on_the_line_of_its_member():
    added = rewrite_with_comments(TEXTS[0], {"a": 1, "b": {"c": 2}})
    assert added == '{\n  "a": 1, // one\n  "b": {\n    "c": 2\n  }\n}\n'
    assert rewrite_with_comments(added, {"a": 1}) == TEXTS[0]
