#!/usr/bin/env bash
# The tests, after installing the large programs without which some of them are skipped.
set -euo pipefail
shopt -s nullglob
# shellcheck source=scripts/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

install_lists "$packages/build.txt" "$packages"/heavy-*.txt

# Debian has neither DuckDB nor a current ClickHouse, of which chdb is its makers' embedded build.
tools=$root/build/tools
if ! command -v duckdb >/dev/null && command -v micromamba >/dev/null; then
  [[ -x $tools/conda/bin/duckdb ]] || micromamba create -qy -p "$tools/conda" -c conda-forge duckdb-cli >&2
  PATH=$PATH:$tools/conda/bin
fi
if [[ -z ${TRACEPIPE_CHDB:-} ]] && command -v npm >/dev/null; then
  [[ -d $tools/node_modules/@chdb ]] || npm install --prefix "$tools" --ignore-scripts --no-audit --no-fund chdb@3.4.0 >&2
  for library in "$tools"/node_modules/@chdb/*/libchdb.so; do export TRACEPIPE_CHDB=$library; done
fi
exec "$root/scripts/test.sh" "$@"
