#!/bin/sh
# Puts Apache Arrow's headers and libraries in build/arrow/wheel, unless they are there. Debian 12 has no package of
# them, so they come from the Arrow project's own build on PyPI. Only the tests use the Python around them.
set -eu
version=27.0.0
cd "$(dirname "$0")/.."

[ "$(cat build/arrow/version 2>/dev/null)" != "$version" ] || exit 0
echo "Fetching Apache Arrow $version"
"${PYTHON:-python3}" -m venv --clear build/arrow
build/arrow/bin/python -m pip install --quiet --disable-pip-version-check --no-compile --only-binary :all: \
    --target build/arrow/wheel "pyarrow==$version"
echo "$version" >build/arrow/version
