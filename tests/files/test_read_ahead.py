"""Reading ahead changes neither the records nor the place among them at which an error comes."""

import pytest

from otel_bridge.files.read_ahead import read_ahead


@pytest.mark.parametrize("length", [0, 1, 3, 4, 5, 8, 9])
def test_the_records_stay_the_same(length):
    assert list(read_ahead(iter(range(length)), 4)) == list(range(length))


def test_no_more_is_read_than_was_allowed():
    records = iter(range(10))
    assert next(read_ahead(records, 4)) == 0
    assert next(records) == 4


@pytest.mark.parametrize("length", [0, 3, 4, 6])
def test_an_error_costs_no_record_before_it(length):
    def damaged():
        yield from range(length)
        raise OSError("malformed")

    received = []
    with pytest.raises(OSError, match="malformed"):
        for record in read_ahead(damaged(), 4):
            received.append(record)
    assert received == list(range(length))
