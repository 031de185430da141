"""These helpers run servers on loopback: a scripted one in this process, and programs such as the proxy."""

import os
import re
import socket
import subprocess
import threading
from contextlib import contextmanager

import httpx
import uvicorn

from otel_bridge.serving import listen, url_of
from tests.support.places import ROOT
from tests.support.running import COMMAND, wait_for


def client(**options):
    return httpx.Client(trust_env=False, timeout=60, **options)


@contextmanager
def serving(app):
    """Run an ASGI application in a thread, and give its URL."""
    config = uvicorn.Config(app, log_level="critical", lifespan="off", ws="none", timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    with listen() as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield url_of(listener)
        finally:
            server.should_exit = True
            thread.join(30)


class Program:
    """This runs a server in a process of its own. `stop` ends it as `docker stop` would."""

    def __init__(self, command, log, **variables):
        self._log = log
        with log.open("wb") as file:
            self.process = subprocess.Popen(
                list(map(str, command)), cwd=ROOT, env=os.environ | variables, stdout=file, stderr=file
            )

    @property
    def output(self):
        return self._log.read_text()

    def wait_for_port(self, port):
        def listens():
            assert self.process.poll() is None, self.output
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_for(listens, 120, "the server's start")

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()


@contextmanager
def proxy(upstream, endpoint, folder, *flags, launcher=COMMAND, **variables):
    """Run `otel-bridge proxy` on a free port, and give the program with its `url`."""
    command = [*launcher, "proxy", "--upstream", upstream, "--endpoint", endpoint, "--port", 0, *flags]
    with Program(command, folder / "proxy.log", **variables) as program:

        def address():
            assert program.process.poll() is None, program.output
            return re.search(r"Listening on (\S+) ", program.output)

        program.url = wait_for(address, 120, "the proxy's start")[1]
        yield program
