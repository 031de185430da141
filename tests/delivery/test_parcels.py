"""Parcels hold spans whole and in order, and the outbox drops single spans from them."""

from contextlib import closing

from hypothesis import given
from hypothesis import strategies as st

from otel_bridge.delivery.outbox import BATCH_BYTES, Outbox
from otel_bridge.delivery.parcels import pack, span_count
from otel_bridge.delivery.protobuf import EncodedScope, EncodedSpan
from tests.delivery.making import encoded, stored

SCOPES = [EncodedScope(b"one", b""), EncodedScope(b"another", b"")]
SIZES = st.sampled_from([0, 1, 700, 100_000, BATCH_BYTES + 1])


@given(st.lists(st.tuples(st.sampled_from(SCOPES), SIZES), max_size=12))
def test_parcels_give_back_what_was_packed(shapes):
    spans = [EncodedSpan(bytes([n]) * 8, scope, bytes([n]) * size) for n, (scope, size) in enumerate(shapes)]
    parcels = pack(spans)
    assert [span for parcel in parcels for span in parcel.spans()] == spans
    assert span_count(parcels) == len(spans)
    assert all(len(parcel.data) <= BATCH_BYTES or len(parcel.sizes) == 1 for parcel in parcels)


def test_only_the_new_spans_of_parcels_are_stored(tmp_path):
    with closing(Outbox(tmp_path, "here")) as outbox:
        assert outbox.add_parcels(pack(encoded([1, 4]))) == 2
        assert outbox.add_parcels([*pack(encoded([0, 1, 2])), *pack(encoded([2, 3, 4]))]) == 3
        assert outbox.add_parcels(pack(encoded([0, 4]))) == 0
        assert stored(outbox) == [0, 1, 2, 3, 4]
        assert outbox.balance().added == 5
