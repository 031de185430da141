"""A changed value is written back into the text that held the old one."""

import json

from hypothesis import given
from hypothesis import strategies as st

from otel_bridge.install.json_edit import rewrite

JSON = st.recursive(
    st.none() | st.integers(2, 9) | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from('abc"'), inner),
)


@given(JSON, JSON, st.sampled_from([None, 0, 3, "\t"]))
def test_any_change_to_any_json_reads_back(old, new, indent):
    text = json.dumps({"a": old, "b": [old]}, indent=indent)
    changed = {"a": new, "b": [new, old]}
    assert json.loads(rewrite(text, changed)) == changed


def test_what_did_not_change_stays_as_it_was_typed():
    text = '{ "n" : 1.50 ,\n\n  "list": [1e2,  "a"] }'
    assert rewrite(text, {"n": 1.5, "list": [100, "a", "b"]}) == '{ "n" : 1.50 ,\n\n  "list": [1e2,  "a",  "b"] }'
