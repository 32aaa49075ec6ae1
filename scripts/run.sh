#!/usr/bin/env bash
# Installs what is missing, builds build/tracepipe and runs it on the arguments and stdin.
# With neither, it decodes two demos, which it leaves in build/demo.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

tracepipe=$root/build/tracepipe

# Waits for a pipe's first byte or its end, without taking anything from it.
has_input() {
  if [[ -f /dev/stdin ]]; then
    [[ -s /dev/stdin ]]
  elif [[ -p /dev/stdin || -S /dev/stdin ]]; then
    command -v perl >/dev/null || return 0
    perl -e 'sub ready { my $stdin = "\1"; select($stdin, undef, undef, shift) }
             ready(5) or print STDERR "Waiting for a recording on stdin. For the demo, add </dev/null\n";
             ready(undef);
             my ($FIONREAD, $unread) = (0x541B, pack("i", 1));
             ioctl(STDIN, $FIONREAD, $unread);
             exit(unpack("i", $unread) == 0)' && return 0
    say "Nothing came on stdin. If perf was to write there, it failed to start. Here is the demo instead."
    return 1
  else
    return 1
  fi
}

show_demo() {
  local kind=$1 title=$2
  printf '\n== %s\n' "$title"
  "$root/build/tracepipe-demo" --kind "$kind" --size 8 --symfs symfs -o "$kind.perf"
  rm -f "$kind.tpz"
  printf '\n$ tracepipe --symfs symfs -o %s.tpz < %s.perf\n' "$kind" "$kind"
  "$tracepipe" --symfs symfs -o "$kind.tpz" <"$kind.perf" 2>&1
  printf '\n$ tracepipe script -i %s.tpz | head\n' "$kind"
  "$tracepipe" script --quiet -i "$kind.tpz" | head
  printf '\n%s bytes of recording became %s bytes of .tpz\n' "$(wc -c <"$kind.perf")" "$(wc -c <"$kind.tpz")"
}

install_lists "$packages/build.txt"
configure "$root/build"
build "$root/build" tracepipe
if (($#)) || has_input; then
  exec "$tracepipe" "$@"
fi

build "$root/build" tracepipe-demo
mkdir -p "$root/build/demo"
cd "$root/build/demo"
show_demo etm "CoreSight ETM: every branch of a generated program on 4 CPUs"
show_demo spe "SPE: sampled operations of the same program"
printf '\nThe files are in %s. Try: %s report -i %s\n' "$PWD" "$tracepipe" "$PWD/spe.tpz"
