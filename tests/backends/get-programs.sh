#!/bin/sh
# Builds or downloads the real programs that the tests marked `real` drive. Does nothing for those that are up to date.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
cache=${OTELBRIDGE_TEST_PROGRAMS:-$HOME/.cache/otel-bridge-tests}
claude_version=2.1.358
mkdir -p "$cache/bin"

build() { # name, module folder, package
    stamp=$(cat "$here/$2"/* | cksum)
    if [ ! -x "$cache/bin/$1" ] || [ "$(cat "$cache/$1.stamp" 2>/dev/null)" != "$stamp" ]; then
        echo "Building $1, which takes some minutes the first time."
        (cd "$here/$2" && go build -o "$cache/bin/$1" "$3")
        echo "$stamp" >"$cache/$1.stamp"
    fi
}
build jaeger jaeger github.com/jaegertracing/jaeger/cmd/jaeger
build otelcol collector .

if [ "$(cat "$cache/claude.stamp" 2>/dev/null)" != "$claude_version" ]; then
    scratch=$(mktemp -d)
    platform=$(node -p 'process.platform + "-" + process.arch')
    (cd "$scratch" && npm pack --silent "@anthropic-ai/claude-code-$platform@$claude_version" && tar xzf ./*.tgz)
    mv "$scratch/package/claude" "$cache/bin/claude"
    chmod +x "$cache/bin/claude"
    rm -r "$scratch"
    echo "$claude_version" >"$cache/claude.stamp"
fi

mpm_version=5.9.10 # the newest that runs on Python 3.11
if [ "$(cat "$cache/claude-mpm.stamp" 2>/dev/null)" != "$mpm_version" ]; then
    python3 -m venv --clear "$cache/claude-mpm"
    "$cache/claude-mpm/bin/python" -m pip install --quiet --disable-pip-version-check "claude-mpm==$mpm_version"
    echo "$mpm_version" >"$cache/claude-mpm.stamp"
fi
