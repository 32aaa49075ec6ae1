#!/usr/bin/env bash
# Builds build/tracepipe_VERSION_ARCH.deb for this machine. For arm64 from elsewhere: scripts/cross.sh deb.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

install_lists "$packages/build.txt"
install_packages dpkg-dev file
configure "$root/build"
build "$root/build" tracepipe
cpack --config "$root/build/CPackConfig.cmake"
