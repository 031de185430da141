"""This runs the worker, whose code is in `otel_bridge.worker`."""

import sys

from otel_bridge.worker.entry import main

main(*sys.argv[1:])
