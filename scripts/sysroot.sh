#!/usr/bin/env bash
# Unpacks the arm64 builds of tracepipe's libraries into a folder, for scripts/cross.sh.
# It needs no root and leaves this machine's packages alone: apt works on lists of its own.
set -euo pipefail

if [[ $# -ne 1 ]]; then
  echo "usage: scripts/sysroot.sh FOLDER" >&2
  exit 2
fi
mkdir -p "$1"
sysroot=$(realpath "$1")
state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
mkdir -p "$state/lists/partial" "$state/archives/partial"
touch "$state/status"

apt_arm64() {
  apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)" \
    -o Dir::State="$state" -o Dir::State::status="$state/status" -o Dir::Cache="$state" \
    -o Debug::NoLocking=true "$@"
}

# The libraries of a native build, and the two that a static libdw needs.
mapfile -t packages < <(grep -vE '^(#|$|g\+\+$|cmake$|ninja-build$)' "$(dirname "$0")/packages/build.txt")
packages+=(libbz2-dev liblzma-dev)
apt_arm64 update
apt_arm64 install --yes --download-only --no-install-recommends "${packages[@]}"
for package in "$state"/archives/*.deb; do
  case ${package##*/} in
    # The cross compiler brings its own, and headers from two builds of glibc do not mix.
    libc6-dev_* | linux-libc-dev_* | libgcc-*-dev_* | libstdc++-*-dev_*) ;;
    *) dpkg-deb --extract "$package" "$sysroot" ;;
  esac
done

# An absolute link would lead to this machine's libraries.
find "$sysroot" -type l -lname '/*' -print0 | while IFS= read -r -d '' link; do
  ln -sfnr "$sysroot$(readlink "$link")" "$link"
done
# Newer releases keep everything under /usr, and expect this link.
[[ -e $sysroot/lib ]] || ln -s usr/lib "$sysroot/lib"
touch "$sysroot/.complete"
