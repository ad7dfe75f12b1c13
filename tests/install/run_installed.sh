#!/bin/bash
set -euo pipefail
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
"${PYTHON:-python3}" -m venv venv
venv/bin/pip wheel --quiet --no-deps "$checkout"
for source in ./edgekit-*.whl "git+file://$checkout"; do
    venv/bin/pip install --quiet "$source"
    if venv/bin/python -c 'import torch' 2>/dev/null; then exit 1; fi
    venv/bin/edgekit run demo --data store
    venv/bin/edgekit list --json --data store | grep --count '"kind": "caption"'
    venv/bin/edgekit-export --help >/dev/null
    venv/bin/pip uninstall --quiet --yes edgekit
    rm -r store
done
