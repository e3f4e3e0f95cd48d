#!/usr/bin/env bash
# From a wheel and from a git URL, in new environments outside the checkout: the installed command
# does the main job, and packs the same zipapp that build.py does.
set -euo pipefail
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export SYMBOLIZE_CACHE="$scratch/cache"

python3 -m pip wheel --quiet --no-deps --wheel-dir "$scratch" .
git clone --quiet . "$scratch/clone"
python3 build.py --app-only -o "$scratch/from-checkout.pyz"
python3 "$scratch/clone/build.py" --app-only -o "$scratch/from-clone.pyz"
cd "$scratch"

check() {
  local python=$1 source=$2 expected_app=$3
  rm -rf venv dump "$SYMBOLIZE_CACHE"
  "$python" -m venv venv
  venv/bin/pip install --quiet "$source"
  cp -r "$checkout/tests/fixtures/sample-dump" dump
  venv/bin/symbolize dump --engine builtin --symbols "$checkout/tests/fixtures/binaries/heap"
  test -s dump/profiles/symbolize-report.html
  venv/bin/symbolize pack dump
  cmp dump/profiles/symbolize.pyz "$expected_app"
}

check "$SYMBOLIZE_OLDEST_PYTHON" symbolize-*.whl from-checkout.pyz
check "$SYMBOLIZE_NEWEST_PYTHON" "git+file://$checkout" from-clone.pyz
