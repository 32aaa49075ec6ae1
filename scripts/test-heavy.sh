#!/usr/bin/env bash
# The tests, after installing the large programs without which some of them are skipped.
set -euo pipefail
shopt -s nullglob
# shellcheck source=scripts/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

install_lists "$packages/build.txt" "$packages"/heavy-*.txt
exec "$root/scripts/test.sh" "$@"
