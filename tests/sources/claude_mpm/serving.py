"""Runs `otel-bridge serve` as a user does."""

import json
import re
import signal
import subprocess
from http.client import HTTPConnection

from tests.support.running import COMMAND, wait_for


class Serve:
    """Holds a running `serve` on a free port, which is killed at the end of its `with`."""

    def __init__(self, folder, endpoint, *flags):
        self._log = folder / "serve.log"
        with self._log.open("wb") as log:
            command = [*COMMAND, "serve", "--port", "0", "--endpoint", endpoint, *flags]
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def __enter__(self):
        try:
            wait_for(lambda: "Spans go to" in self.said or self.process.poll() is not None, 90, "listening")
            assert self.process.poll() is None, self.said
        except BaseException:
            self.kill()
            raise
        self.port = int(re.search(r"Listening on http://127.0.0.1:(\d+)", self.said)[1])
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def said(self):
        return self._log.read_text()

    def request(self, body, headers=None, method="POST", path="/api/events"):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request(method, path, body, {"Content-Type": "application/json"} | (headers or {}))
            answer = connection.getresponse()
            return answer.status, answer.read().decode()
        finally:
            connection.close()

    def post(self, records):
        for record in records:
            assert self.request(json.dumps(record)) == (204, "")

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(60) == 0, self.said
        return self.said

    def kill(self):
        self.process.kill()
        self.process.wait()
