#!/bin/bash
# Continuous capture with its settings in the environment. tracepipe.service starts this.
set -euo pipefail

usage="usage: tracepipe-capture FOLDER

Runs tracepipe record into a ring in FOLDER until it is stopped. Its settings are environment variables,
which tracepipe.service reads from /etc/default/tracepipe:

  TRACEPIPE_EVENT         perf's -e (SPE, else branch stacks, else ordinary samples)
  TRACEPIPE_TARGET        what is recorded, such as -p PID (every CPU)
  TRACEPIPE_PERF_OPTIONS  more for perf record
  TRACEPIPE_HISTORY       the limit of the summaries in FOLDER/history, or empty for none (64M)
  TRACEPIPE_OPTIONS       more for tracepipe record (--max-size 512M --memory 64M --flush 5s)"

fail() {
  echo "tracepipe-capture: $1" >&2
  exit 2
}

if [[ ${1:-} == --help || ${1:-} == -h ]]; then
  echo "$usage"
  exit 0
fi
[[ $# -eq 1 && $1 != -* ]] || fail "$usage"

read -ra target <<<"${TRACEPIPE_TARGET:-}"
read -ra perf_options <<<"${TRACEPIPE_PERF_OPTIONS:-}"
read -ra options <<<"${TRACEPIPE_OPTIONS---max-size 512M --memory 64M --flush 5s}"
history=${TRACEPIPE_HISTORY-64M}
[[ -z $history ]] || options=(--history "$history" "${options[@]}")

# The other targets, such as -t and -u, are for perf to understand. They override its -a.
if [[ ${target[0]:--a} =~ ^-([^apCG-]|-[tu]id) ]]; then
  perf_options+=("${target[@]}")
  target=()
fi
[[ -z ${TRACEPIPE_EVENT:-} ]] || options+=(-e "$TRACEPIPE_EVENT")

exec "$(dirname "$(realpath "$0")")/tracepipe" record -o "ring:$1" "${options[@]}" \
  "${perf_options[@]/#/--perf-option=}" "${target[@]}"
