#!/usr/bin/env bash
# Installs what is missing, builds build/tracepipe and runs it on the arguments and stdin.
# With neither, it makes the demo in build/demo, and shows two of its answers.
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

# show "SENTENCE" "FIRST LINE" ARGUMENT...: prints a tracepipe command, and its output from the line that matches.
show() {
  printf '\n== %s\n\n$ tracepipe %s\n' "$1" "${*:3}"
  tracepipe --quiet "${@:3}" | sed -n "/$2/,\$p"
}

install_lists "$packages/build.txt"
configure "$root/build"
build "$root/build" tracepipe
if (($#)) || has_input; then
  exec "$tracepipe" "$@"
fi

build "$root/build" tracepipe-demo
PATH=$root/build:$PATH
"$root/scripts/demo.sh" "$root/build/demo" </dev/null
cd "$root/build/demo"
cat <<TEXT

The demo is a small server, shop.c, recorded on a modelled Arm machine. tracepipe has decoded perf's streams:
$(wc -c <etm.perf) bytes with every branch (ETM) became $(wc -c <etm.tpz) in etm.tpz, and
$(wc -c <spe.perf) bytes of sampled loads and stores (SPE) became $(wc -c <spe.tpz) in spe.tpz.
TEXT
show "Most requests take under a microsecond. What did the slowest of 10,000 do?" "Duration .* Calls " \
  calls handle_request etm.tpz --slowest 1 --tree
echo "It filled the log, and waited for the disk in save_log."
show "Which load misses the caches?" "Share " annotate loyalty_discount spe.tpz
cat <<TEXT
The load on line 39 comes from memory nearly every time.

== The shop has more faults to find. Type next:

export PATH=$(printf %q "$root/build"):\$PATH
cd $(printf %q "$PWD")
tracepipe c2c spe.tpz                                                   # Is there false sharing?
tracepipe script etm.tpz --tid 4100 --call-trace --last 12              # What ran before the crash?
tracepipe diff night --time 2026-03-02T03:12+5m --sort container,symbol # What changed last night?
tracepipe view night                                                    # The same night, in a browser
tracepipe doctor                                                        # What can this machine trace?

docs/README.md leads to a guide for each question.
TEXT
