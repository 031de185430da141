"""The work of each command grows in proportion to the calls of a round. It is counted in function calls, not timed."""

import cProfile
import json
import pstats

import pytest

from tests.sources.claude_mpm.making import EarlyPythonHook
from tests.sources.round_log.making import Logger
from tests.support.running import cli
from tests.support.transcripts import Writer

STEP = 60


def write_records(folder, records):
    (folder / "log.jsonl").write_text("".join(f"{json.dumps(record)}\n" for record in records))


def transcript(folder, calls):
    Writer(folder).round(calls=calls)


def round_log(folder, calls):
    logger = Logger().prompt()
    for _ in range(calls):
        logger.result(logger.ask(command="ls"))
    write_records(folder, logger.answer().stop().records)


def mpm_log_with_calls_that_never_end(folder, calls):
    sender = EarlyPythonHook().prompt()
    for _ in range(calls * 5 // 3):
        sender.start("Bash")
        sender.call("Bash")
    write_records(folder, sender.stop().records)


def function_calls(*arguments):
    with cProfile.Profile() as profile:
        cli(*arguments)
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize(
    ("command", "write"),
    [
        ("show", transcript),
        ("show --detail", transcript),
        ("report", transcript),
        ("check", transcript),
        ("check", round_log),
        ("check", mpm_log_with_calls_that_never_end),
    ],
)
def test_each_further_call_costs_the_same(tmp_path, command, write):
    folders = [tmp_path / name for name in "abc"]
    for multiple, folder in enumerate(folders, 1):
        folder.mkdir()
        write(folder, multiple * STEP)
    assert cli(*command.split(), folders[0]).status in (0, 1)  # This also loads the modules and the prices.

    small, medium, large = (function_calls(*command.split(), folder) for folder in folders)
    assert medium - small > STEP
    assert large - medium < 1.08 * (medium - small)
