"""This module runs a real server as a process on loopback."""

import socket
import subprocess
from urllib.request import ProxyHandler, build_opener

import psutil

from tests.support.running import wait_for

# Requests to these servers must not go through the machine's proxy.
open_url = build_opener(ProxyHandler({})).open


class Server:
    """A server counts as started once it listens on `port`. It can be stopped and started again."""

    start_timeout = 120

    def __init__(self, command, env, log, port, **popen_options):
        log.parent.mkdir(parents=True, exist_ok=True)
        self.command = command
        self.env = env
        self.log = log
        self.port = port
        self._popen_options = popen_options
        self._process = None
        self._earlier_cpu_seconds = 0.0

    def start(self):
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(self.command, env=self.env, stdout=log, stderr=log, **self._popen_options)
        try:
            wait_for(self._has_started, self.start_timeout, f"the start of {self.command[0]}")
        except BaseException:
            self.stop(kill=True)
            raise
        return self

    def stop(self, *, kill=False):
        if self._process is None:
            return
        self._earlier_cpu_seconds = self.cpu_seconds()
        if kill:
            self._process.kill()
        else:
            self._process.terminate()
        self._process.wait(60)
        self._process = None

    def cpu_seconds(self):
        """Return the CPU time of all its runs so far."""
        if self._process is None or self._process.poll() is not None:
            return self._earlier_cpu_seconds
        times = psutil.Process(self._process.pid).cpu_times()
        return self._earlier_cpu_seconds + times.user + times.system

    def megabytes(self):
        """Return its resident memory."""
        return psutil.Process(self._process.pid).memory_info().rss / 1e6

    def is_ready(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop(kill=True)

    def _has_started(self):
        assert self._process.poll() is None, self.log.read_text()
        return self.is_ready()
