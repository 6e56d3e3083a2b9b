#!/usr/bin/env bash
# Put the real components that `make test-all` uses into the folder given. Skips what is there.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1"
tools=$(cd "$1" && pwd)

if [[ ! -x $tools/jaeger ]]; then
    (cd "$here/jaeger" && go build -o "$tools/jaeger" github.com/jaegertracing/jaeger/cmd/jaeger)
fi

bash "$here/install-mlagents.sh" "$tools/mlagents"

if [[ ! -x $tools/free-threaded/bin/python ]]; then
    micromamba create --yes --quiet --prefix "$tools/free-threaded" \
        --override-channels --channel conda-forge python-freethreading=3.14 pip
fi

if [[ ! -d $tools/speedscope ]]; then
    download=$(mktemp -d)
    (cd "$download" && npm pack --silent speedscope@1.25.0 && tar -xzf speedscope-*.tgz)
    mv "$download/package/dist/release" "$tools/speedscope"
    rm -r "$download"
fi
