#!/bin/sh
# This PreToolUse hook refuses `rm -rf`. It knows nothing of tracing; one prefix in the settings makes it a span:
#
#     "command": "$(otel-bridge --version >/dev/null 2>&1 && echo otel-bridge wrap --) sh examples/guard.sh"

if grep -q 'rm -rf'; then
    echo "rm -rf is not allowed here" >&2
    exit 2
fi
