#!/bin/bash
# Runs perf and tracepipe together for continuous capture. tracepipe.service starts this.
set -euo pipefail

usage="usage: tracepipe-capture FOLDER

Records with perf into a ring in FOLDER until it is stopped. Its settings are environment variables,
which tracepipe.service reads from /etc/default/tracepipe:

  TRACEPIPE_EVENT         perf's -e (arm_spe/period=1048576,jitter=1/)
  TRACEPIPE_TARGET        what perf records (-C and every CPU but the first, which runs the capture)
  TRACEPIPE_PERF_OPTIONS  more for perf record (-m ,32)
  TRACEPIPE_OPTIONS       more for tracepipe (--max-size 512M --memory 64M --flush 5s)"

fail() {
  echo "tracepipe-capture: $1" >&2
  exit 2
}

if [[ ${1:-} == --help || ${1:-} == -h ]]; then
  echo "$usage"
  exit 0
fi
[[ $# -eq 1 && $1 != -* ]] || fail "$usage"
command -v perf >/dev/null || fail "perf is not installed; Debian has it in linux-perf"

if [[ -z ${TRACEPIPE_EVENT:-} ]] && ! compgen -G '/sys/bus/event_source/devices/arm_spe*' >/dev/null; then
  fail "this machine has no SPE; set TRACEPIPE_EVENT, for the service in /etc/default/tracepipe"
fi
read -ra target <<<"${TRACEPIPE_TARGET:-}"
read -ra perf_options <<<"${TRACEPIPE_PERF_OPTIONS--m ,32}"
read -ra options <<<"${TRACEPIPE_OPTIONS---max-size 512M --memory 64M --flush 5s}"

# Trace of the decoder would make more work for the decoder, so it runs on a CPU that is not recorded.
if ((${#target[@]} == 0)); then
  cpus=()
  IFS=, read -ra ranges </sys/devices/system/cpu/online
  for range in "${ranges[@]}"; do
    for ((cpu = ${range%-*}; cpu <= ${range#*-}; ++cpu)); do cpus+=("$cpu"); done
  done
  ((${#cpus[@]} > 1)) || fail "with one CPU, set TRACEPIPE_TARGET to what should be recorded, such as -p PID"
  taskset --cpu-list --pid "${cpus[0]}" $$ >/dev/null
  target=(-C "$(IFS=, && echo "${cpus[*]:1}")")
fi

# The FIFO is reached through a descriptor, so that nothing is left behind however the capture ends.
folder=$(mktemp -d)
mkfifo "$folder/control"
exec {control}<>"$folder/control"
rm -r "$folder"

# tracepipe takes this shell's place, so that its exit status is the capture's.
exec "$(dirname "$(realpath "$0")")/tracepipe" -o "ring:$1" --control "/proc/self/fd/$control" "${options[@]}" < <(
  exec perf record -e "${TRACEPIPE_EVENT:-arm_spe/period=1048576,jitter=1/}" --buildid-mmap \
    --control "fd:$control" -o - "${perf_options[@]}" "${target[@]}"
)
