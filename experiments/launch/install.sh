#!/bin/bash
# Usage: install.sh PYTHON_VERSION EXTRAS REQUIREMENT...
# Installs the wheels beside this script into a new environment, venv.
set -eu
python=$1 extras=$2
shift 2
cd "$(dirname "$0")"

# The machine's own Python may be too old for tcnjax. uv fetches another if need be.
if ! command -v uv >/dev/null; then
    python3 -m pip install --quiet --upgrade --target tools uv
    PATH=$PWD/tools/bin:$PATH
fi

# tcnjax is always given as a file: a package of that name in an index is not ours.
for wheel in ./wheels/*.whl; do
    [[ $wheel == ./wheels/tcnjax-* && $extras ]] && wheel+="[$extras]"
    set -- "$@" "$wheel"
done
uv venv --quiet --no-project --clear --python "$python" venv
uv pip install --quiet --python venv/bin/python "$@"
