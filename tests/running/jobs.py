"""These helpers start `otel-bridge run` as a job does."""

import json
import subprocess
from contextlib import suppress

import psutil

from tests.support.running import COMMAND, Result
from tests.support.spans import spans_of, tree

TRACE = "0af7651916cd43dd8448eb211c80319c"
CALLER = "b7ad6b7169203331"
TRACEPARENT = f"00-{TRACE}-{CALLER}-01"
# The command is the first process of a PID namespace, so all others are killed when it ends, as in a container.
CONTAINER = ["unshare", "--user", "--map-current-user", "--pid", "--fork", "--mount-proc", "--kill-child"]


class Job:
    """Runs `otel-bridge run` with exactly these variables, and kills it if the test has not waited for it."""

    def __init__(self, flags, command, environment, folder, prefix=()):
        words = [*prefix, *COMMAND, "run", *flags, "--", *command]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            list(map(str, words)),
            env=environment,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=pipe,
            stderr=pipe,
            text=True,
            start_new_session=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            for process in self.descendants():
                with suppress(psutil.Error):
                    process.kill()
            self.process.kill()
            self.process.wait()

    def descendants(self):
        """Return the processes below the job's own, each after its parent."""
        return psutil.Process(self.process.pid).children(recursive=True)

    def result(self):
        out, err = self.process.communicate(timeout=240)
        return Result(self.process.returncode, out, err)


def spans_in(path):
    return spans_of(map(json.loads, path.read_text().splitlines()))


def assert_under_the_caller(spans, rounds=1):
    """Assert that each span came once, and that all hang from the caller's span through this many rounds."""
    ids = {span.id for span in spans}
    expected = [("round", CALLER)] * rounds
    assert len(ids) == len(spans)
    assert {span.trace for span in spans} == {TRACE}
    assert [(span.kind, span.parent) for span in spans if span.parent not in ids] == expected, tree(spans)
