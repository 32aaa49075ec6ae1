#!/usr/bin/env bash
# Installs what is missing, builds everything and runs the tests. Arguments go to ctest, as in -R e2e.
# TRACEPIPE_WERROR=ON turns compiler warnings into errors.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

install_lists "$packages/build.txt" "$packages"/test-*.txt
configure "$root/build" ${TRACEPIPE_WERROR:+"-DTRACEPIPE_WERROR=$TRACEPIPE_WERROR"}
build "$root/build"
run_tests "$root/build" "$@"
