#!/usr/bin/env bash
# Builds for arm64 on a Debian or Ubuntu machine of another architecture, in build-arm64.
#   cross.sh                     build-arm64/tracepipe, linked statically
#   cross.sh deb                 also a .deb of it
#   cross.sh test [CTEST_OPTION] also the tests, run under qemu-user
# TRACEPIPE_STATIC=OFF links with the shared libraries of this release of the distribution instead.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

action=${1:-build}
static=${TRACEPIPE_STATIC:-ON}
folder=$root/build-arm64
if [[ ! $action =~ ^(build|deb|test)$ ]]; then
  say "usage: scripts/cross.sh [deb | test [CTEST_OPTION...]]"
  exit 2
fi
if [[ $action == deb && $static != ON ]]; then
  say "A cross-built .deb must be static, as only an arm64 machine can work out its dependencies."
  exit 2
fi

install_packages cmake ninja-build g++-aarch64-linux-gnu qemu-user
[[ -e $folder/sysroot/.complete ]] || "$root/scripts/sysroot.sh" "$folder/sysroot"
configure "$folder" --toolchain "$root/cmake/arm64.cmake" --no-warn-unused-cli \
  -DCMAKE_SYSROOT="$folder/sysroot" -DTRACEPIPE_STATIC="$static"
build "$folder" tracepipe

case $action in
  deb) cpack --config "$folder/CPackConfig.cmake" ;;
  test)
    install_lists "$packages"/test-*.txt
    build "$folder"
    # With a native build at hand, the tests also pass files between the two architectures.
    if [[ -x $root/build/tracepipe ]]; then
      export TRACEPIPE_OTHER_BUILD=${TRACEPIPE_OTHER_BUILD:-$root/build/tracepipe}
    fi
    run_tests "$folder" "${@:2}"
    ;;
esac
