"""This command sends a team's histories through the cluster while a gateway and a Jaeger are killed and restarted.

It exits with 1 unless Jaeger's API then returns every trace whole, with each span once.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.cluster_costs import measure_tiers, wait_until_idle
from tests.support.cluster import Cluster
from tests.support.opensearch import running_opensearch
from tests.support.team import broken_traces, expected_traces, make_team, send_with_kills

_TIMEOUT = 3600


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("--spans", type=int, default=200_000, help="the least number of spans (default: %(default)s)")
    parser.add_argument("--senders", type=int, default=20, help="how many import at once (default: %(default)s)")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        senders = make_team(folder, arguments.senders, arguments.spans)
        expected = expected_traces(senders)
        total = sum(map(len, expected.values()))
        print(f"{len(senders)} senders have {total:,} spans in {len(expected):,} traces.", flush=True)

        with running_opensearch() as opensearch, Cluster(folder, opensearch) as cluster:
            with measure_tiers(cluster, total):
                kills = send_with_kills(cluster, senders, total, _TIMEOUT)
                wait_until_idle(cluster)
            for kill in kills:
                print(
                    f"Killed both at {kill.stored_spans:,} stored spans, with {kill.running_senders} senders at work."
                )
            failures = [failure for sender in senders for failure in sender.failures]
            print(f"Imports that had to be run again: {len(failures)}.", *failures[:3], sep="\n", flush=True)

            began = time.perf_counter()
            broken = broken_traces(cluster.reader, expected)
            stored = opensearch.stored_spans()
            shards = len(opensearch.request("GET", "/_cat/shards?format=json"))
            print(f"Read all traces by id in {time.perf_counter() - began:,.0f} s. Not whole: {len(broken):,}.")
            print(f"OpenSearch has {stored:,} spans, and {shards} shards.")
    return 0 if not broken and stored == total else 1


if __name__ == "__main__":
    sys.exit(main())
