"""Times are read as programs spell them, and never guessed."""

from datetime import UTC, datetime, timedelta, timezone

import pytest

from otel_bridge.model.times import parse_time

MOMENT = int(datetime(2026, 3, 14, 15, 9, 26, tzinfo=UTC).timestamp())


@pytest.mark.parametrize(
    "spelling",
    [
        *(MOMENT * 1000**power for power in range(4)),
        float(MOMENT),
        str(MOMENT),
        f"{MOMENT}.0",
        "2026-03-14T15:09:26Z",
        "2026-03-14t15:09:26z",
        "2026-03-14T15:09:26.000000000Z",
        "2026-03-14T17:09:26+02:00",
        "2026-03-14 17:09:26 +0200",
        "2026-03-14 15:09:26 UTC",
        "2026-03-14 15:09:26 +0000 UTC",
        "2026-03-14 15:09:26,000",
        " 2026-03-14T15:09:26 ",
        "20260314T150926Z",
        "2026/3/14 15:09:26",
        "14.03.2026 15:09:26",
        "14/03/2026, 15:09:26",
        "3/14/2026 3:09:26 PM",
        "3/14/2026, 3:09:26\u202fPM",
        "Sat, 14 Mar 2026 15:09:26 GMT",
        "Sat Mar 14 15:09:26 UTC 2026",
        "Sat Mar 14 15:09:26 2026",
        "Sat Mar 14 2026 16:09:26 GMT+0100 (Central European Standard Time)",
        "Saturday, March 14, 2026 3:09:26 PM",
        "2026-03-14T16:09:26+01:00[Europe/Oslo]",
        "2026-03-14 16:09:26 +0100 CET m=+0.000000001",
        "2026-03-14 16:09:26 UTC+01:00",
        "Sat Mar 14 2026 10:09:26 GMT-0500 (CDT)",
    ],
)
def test_common_spellings(spelling):
    assert parse_time(spelling, UTC) == MOMENT * 10**9


def test_the_zone_applies_only_where_the_time_names_none():
    zone = timezone(timedelta(hours=2))
    assert parse_time("2026-03-14T17:09:26", zone) == parse_time("2026-03-14T15:09:26Z", zone) == MOMENT * 10**9


@pytest.mark.parametrize("spelling", ["2026/3/4 15:09", "2026-03-04 15:09 UTC", "4 March 2026 3:09 PM"])
def test_an_early_day_is_read_where_the_order_is_certain(spelling):
    assert parse_time(spelling, UTC) == parse_time("2026-03-04T15:09Z")


@pytest.mark.parametrize(
    "spelling",
    [
        "01/02/2026 10:00",
        "01.02.2026 10:00",
        "14/03/26 10:00",
        "15:09:26",
        "March 14",
        "March 2026",
        "Saturday",
        "Sat Mar 14 15:09:26 CST 2026",
    ],
)
def test_a_time_that_would_need_a_guess_is_no_time(spelling):
    assert parse_time(spelling, UTC) is None


@pytest.mark.parametrize(
    "value",
    [
        None,
        True,
        "",
        "soon",
        17,
        -1,
        1e300,
        float("nan"),
        "inf",
        [],
        "2026/3/4 1:09 +9999",
        "0001-01-01",
        "9" * 5000,
    ],
)
def test_what_is_no_time(value):
    assert parse_time(value, UTC) is None
