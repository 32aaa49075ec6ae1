#!/usr/bin/env bash
# Runs the tests under sanitizers: sanitize.sh [address|thread] [CTEST_OPTION...]. The default is both.
# `address` includes UBSan. Each has its own folder, build-address or build-thread.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

kinds=(address thread)
if [[ ${1:-} == address || ${1:-} == thread ]]; then
  kinds=("$1")
  shift
fi

# A finding in a program that a test starts must not look like one of its own exit statuses.
export ASAN_OPTIONS=exitcode=66
export LSAN_OPTIONS=print_suppressions=0:suppressions=$root/tests/lsan.supp
export UBSAN_OPTIONS=exitcode=66:print_stacktrace=1
export TSAN_OPTIONS=exitcode=66:halt_on_error=1:suppressions=$root/tests/tsan.supp

# GCC 12's runtimes fail at random to start on kernels that randomise 32 bits of an address.
ctest() {
  if setarch -R true 2>/dev/null; then setarch -R ctest "$@"; else command ctest "$@"; fi
}

install_lists "$packages/build.txt" "$packages"/test-*.txt
for kind in "${kinds[@]}"; do
  sanitizers=thread
  [[ $kind == thread ]] || sanitizers=address,undefined
  configure "$root/build-$kind" -DTRACEPIPE_SANITIZE="$sanitizers" -DCMAKE_BUILD_TYPE=None \
    -DCMAKE_CXX_FLAGS="-O1 -g1 -D_GLIBCXX_ASSERTIONS"
  build "$root/build-$kind"
  run_tests "$root/build-$kind" "$@"
done
