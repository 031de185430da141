"""This module makes a team of senders, and has them import their histories while parts of a cluster are killed."""

import json
import math
import os
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from tests.support.cluster import TOKEN
from tests.support.running import cli_process, wait_for
from tests.support.spans import spans_of
from tests.support.transcripts import Writer

_CALLS_A_ROUND = 12  # Such a round has 26 spans, and real rounds have 27 on average.
_SPANS_A_ROUND = 2 * _CALLS_A_ROUND + 2
_DAY = 24 * 3600
_AGES_IN_DAYS = (370, 180, 30, 0.1)
_KILL_AT_SHARES = (0, 0.25, 0.5)


class Sender:
    """A sender is one developer's machine, with a home, an outbox and a user name of its own."""

    def __init__(self, home, history, *, uses_grpc=False):
        self.home = home
        self.history = history
        self.uses_grpc = uses_grpc
        self.failures = []  # These are the messages of the imports that had to be run again.
        home.mkdir(parents=True, exist_ok=True)

    def write_history(self, spans):
        """Write sessions of every age, which together give at least this many spans."""
        for age in _AGES_IN_DAYS:
            session = Writer(self.history, start=time.time() - age * _DAY)
            for _ in range(math.ceil(spans / len(_AGES_IN_DAYS) / _SPANS_A_ROUND)):
                session.round(calls=_CALLS_A_ROUND)

    def expected_spans(self):
        """Return the spans that this sender's import writes to a file."""
        result = self.run_import("--output", "-")
        assert result.status == 0, result.err
        return spans_of(map(json.loads, result.out.splitlines()))

    def send(self, cluster, *flags):
        """Import the history. If that ends with spans still waiting, run it again, as its message says."""
        endpoint = cluster.load_balancer.grpc_url if self.uses_grpc else cluster.load_balancer.url
        flags = ("--endpoint", endpoint, "--header", f"Authorization=Bearer {TOKEN}", *flags)
        for _ in range(20):
            result = self.run_import(*flags, OTEL_EXPORTER_OTLP_CERTIFICATE=str(cluster.authority))
            if result.status == 0:
                return
            self.failures.append(result.err)
        raise AssertionError(result.err)

    def run_import(self, *flags, **variables):
        env = {
            "PATH": os.defpath,
            "HOME": str(self.home),
            "OTELBRIDGE_HOME": str(self.home / "bridge"),
            "OTEL_RESOURCE_ATTRIBUTES": f"user.name={self.home.name}",
        }
        return cli_process("import", self.history, "--close", *flags, env=env | variables, cwd=self.home)


class Kill(NamedTuple):
    """This is how far the work had come when a gateway and a Jaeger were killed."""

    stored_spans: int
    running_senders: int


def make_team(folder, size, spans):
    """Return senders whose histories give at least this many spans together. Every other one uses gRPC."""
    senders = []
    for number in range(size):
        home = folder / f"developer-{number}"
        sender = Sender(home, home / "history", uses_grpc=number % 2 == 1)
        sender.write_history(spans / size)
        senders.append(sender)
    return senders


def expected_traces(senders):
    """Return the sorted span ids of each trace that the senders have."""
    traces = defaultdict(list)
    for sender in senders:
        for span in sender.expected_spans():
            traces[span.trace].append(span.id)
    return {trace: sorted(span_ids) for trace, span_ids in traces.items()}


def send_with_kills(cluster, senders, total, timeout):
    """Let all senders import at once. Meanwhile, kill a gateway and a Jaeger and start them again, three times."""
    victims = (cluster.gateways[0], cluster.jaegers[0])
    kills = []
    with ThreadPoolExecutor(len(senders)) as pool:
        imports = [pool.submit(sender.send, cluster) for sender in senders]
        for share in _KILL_AT_SHARES:
            stored = wait_until_stored(cluster, int(total * share) + 1, timeout)
            for victim in victims:
                victim.stop(kill=True)
            kills.append(Kill(stored, sum(not each.done() for each in imports)))
            for victim in victims:
                victim.start()
        for each in imports:
            each.result()
    wait_until_stored(cluster, total, timeout)
    return kills


def wait_until_stored(cluster, least, timeout):
    """Wait until OpenSearch has at least this many spans, and return how many it has."""

    def stored():
        time.sleep(0.5)  # Counting more often would take much of OpenSearch's time.
        count = cluster.opensearch.stored_spans()
        return count if count >= least else 0

    return wait_for(stored, timeout, f"the storing of {least:,} spans")


def broken_traces(jaeger, expected):
    """Ask Jaeger for each trace by its id, and return those that lack a span or have one twice."""

    def is_whole(trace):
        return sorted(span.id for span in jaeger.trace(trace)) == expected[trace]

    with ThreadPoolExecutor(4) as pool:
        return [trace for trace, whole in zip(expected, pool.map(is_whole, expected), strict=True) if not whole]
