#!/bin/sh
# Builds or downloads the real programs that the tests marked `real` drive. Does nothing for those that are up to date.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
cache=${OTELBRIDGE_TEST_PROGRAMS:-$HOME/.cache/otel-bridge-tests}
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

get_npm() { # name, package, version, program in the package
    if [ "$(cat "$cache/$1.stamp" 2>/dev/null)" != "$3" ]; then
        scratch=$(mktemp -d)
        (cd "$scratch" && npm pack --silent "$2@$3" && tar xzf ./*.tgz)
        rm -rf "${cache:?}/$1"
        mv "$scratch/package" "$cache/$1"
        chmod +x "$cache/$1/$4"
        ln -sf "../$1/$4" "$cache/bin/$1"
        rm -r "$scratch"
        echo "$3" >"$cache/$1.stamp"
    fi
}
platform=$(node -p 'process.platform + "-" + process.arch')
get_npm claude "@anthropic-ai/claude-code-$platform" 2.1.358 claude
# At a hook event that it does not know, the first of these shows a dialog, and the second ignores the whole file.
get_npm claude-2.1.327 "@anthropic-ai/claude-code-$platform" 2.1.327 claude
get_npm claude-2.1.100 @anthropic-ai/claude-code 2.1.100 cli.js
get_npm gemini @google/gemini-cli 0.72.0 bundle/gemini.js

codex_version=0.177.3
if [ "$(cat "$cache/codex.stamp" 2>/dev/null)" != "$codex_version" ]; then
    rm -rf "${cache:?}/codex"
    npm install --silent --ignore-scripts --prefix "$cache/codex" "@openai/codex@$codex_version"
    ln -sf "$cache/codex/node_modules/@openai/codex-$platform"/vendor/*/bin/codex "$cache/bin/codex"
    echo "$codex_version" >"$cache/codex.stamp"
fi

get_npm opencode "opencode-$platform" 1.19.5 bin/opencode
get_npm opencode-1.1.53 "opencode-$platform" 1.1.53 bin/opencode # It keeps its sessions in JSON files.

mpm_version=5.9.10 # the newest that runs on Python 3.11
if [ "$(cat "$cache/claude-mpm.stamp" 2>/dev/null)" != "$mpm_version" ]; then
    python3 -m venv --clear "$cache/claude-mpm"
    "$cache/claude-mpm/bin/python" -m pip install --quiet --disable-pip-version-check "claude-mpm==$mpm_version"
    echo "$mpm_version" >"$cache/claude-mpm.stamp"
fi

get_python_program() { # name, then what pip installs into an environment of its own
    name=$1
    shift
    if [ "$(cat "$cache/$name.stamp" 2>/dev/null)" != "$*" ]; then
        python3 -m venv --clear "$cache/$name"
        "$cache/$name/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile "$@"
        ln -sf "../$name/bin/$name" "$cache/bin/$name"
        echo "$*" >"$cache/$name.stamp"
    fi
}
get_python_program phoenix arize-phoenix==20.26.1 'opentelemetry-sdk<1.46' # It does not start with a newer SDK.
get_python_program mlflow mlflow==3.19.0

# Chromium is the system's. Only where this runs as root on Debian, as in CI, is it installed without asking.
if ! command -v chromium >/dev/null && [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium >/dev/null
fi
if browser=$(command -v chromium || command -v google-chrome); then
    ln -sf "$browser" "$cache/bin/chromium"
fi

get_conda() { # name, program in the environment, packages
    if [ "$(cat "$cache/$1.stamp" 2>/dev/null)" != "$3" ]; then
        rm -rf "${cache:?}/$1"
        # shellcheck disable=SC2086 # There may be several packages.
        micromamba create --quiet --yes --prefix "$cache/$1" --override-channels --channel conda-forge $3
        ln -sf "../$1/$2" "$cache/bin/$1"
        echo "$3" >"$cache/$1.stamp"
    fi
}
get_conda opensearch bin/opensearch "opensearch=3.5.0 openjdk=21"
get_conda prometheus bin/prometheus prometheus=2.34.0
get_conda nginx sbin/nginx nginx=1.31.1
get_conda docker-compose bin/docker-compose docker-compose=5.5.1
