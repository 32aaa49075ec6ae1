#!/usr/bin/env bash
# Runs ETM and SPE side by side, with processes coming and going, each into a small ring. It fails
# unless memory, descriptors and disk stay flat and every byte of trace is accounted for.
#   soak.sh [SECONDS [MB_PER_SECOND]]     900 and 1 by default
# The readings stay in build/soak. TRACEPIPE_BUILD names a folder of programs that are built already.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

seconds=${1:-900}
rate=${2:-1}
if [[ ! $seconds =~ ^[1-9][0-9]*$ ]] || ((seconds < 60)); then
  say "usage: scripts/soak.sh [SECONDS [MB_PER_SECOND]], with 60 seconds or more"
  exit 2
fi
ring_bytes=$((8 << 20))
kinds=(etm spe)

programs=$(realpath -m "${TRACEPIPE_BUILD:-$root/build}")
if [[ -z ${TRACEPIPE_BUILD:-} ]]; then
  install_lists "$packages/build.txt"
  configure "$programs"
  build "$programs" tracepipe tracepipe-demo
fi
work=$programs/soak
rm -rf "$work"
mkdir -p "$work"
cd "$work"

declare -A decoder
trap 'kill "${decoder[@]}" 2>/dev/null || true' EXIT
"$programs/tracepipe-demo" --symfs symfs --size 0.01 -o /dev/null
for kind in "${kinds[@]}"; do
  "$programs/tracepipe-demo" --kind "$kind" --live --seconds "$seconds" --rate "$rate" --processes 32 --churn 25 |
    "$programs/tracepipe" --symfs symfs -o "ring:$kind.ring" --max-size "$ring_bytes" --memory 64M \
      --stats "$kind.json" 2>"$kind.log" &
  decoder[$kind]=$!
done

# One line a reading: seconds, resident KiB, descriptors, bytes in the ring, CPU ticks.
take_reading() {
  local process=/proc/${decoder[$1]} resident descriptors fields
  resident=$(awk '/^VmRSS/ { print $2 }' "$process/status" 2>/dev/null) && [[ -n $resident ]] || return 1
  descriptors=("$process"/fd/*)
  read -ra fields <"$process/stat"
  # A segment may be deleted while find looks at it.
  { find "$1.ring" -type f -printf '%s\n' 2>/dev/null || true; } |
    awk -v head="$SECONDS $resident ${#descriptors[@]}" -v ticks=$((fields[13] + fields[14])) \
      '{ bytes += $1 } END { print head, bytes + 0, ticks }' >>"$1.readings"
}

say "Soaking for $seconds seconds in $work"
SECONDS=0
while sleep 2 && ((SECONDS < seconds - 2)); do
  for kind in "${kinds[@]}"; do take_reading "$kind" || break 2; done
done

failures=0
# expect WHAT ARITHMETIC_CONDITION
expect() {
  (($2)) && return
  say "FAILED: $kind: $1 ($2)"
  failures=$((failures + 1))
}
counter() { grep -oE "\"$1\": *[0-9]+" "$kind.json" | grep -oE '[0-9]+$'; }
# extreme least|most COLUMN FROM_THIRD TO_THIRD
extreme() {
  awk -v column="$2" -v from=$((seconds * $3 / 3)) -v to=$((seconds * $4 / 3)) \
    '$1 >= from && $1 < to { print $column }' "$kind.readings" |
    sort -n | sed -n "$([[ $1 == least ]] && echo 1p || echo "\$p")"
}

for kind in "${kinds[@]}"; do
  status=0
  wait "${decoder[$kind]}" || status=$?
  unset "decoder[$kind]"
  expect "tracepipe ends well; see $work/$kind.log" "$status == 0"
  ((status == 0)) || continue

  # The first third is for warming up. The last must be no worse than the second.
  memory=("$(extreme most 2 1 2)" "$(extreme most 2 2 3)")
  descriptors=("$(extreme most 3 1 2)" "$(extreme most 3 2 3)")
  disk=("$(extreme least 4 2 3)" "$(extreme most 4 0 3)")
  trace=$(counter trace_bytes)
  stored=$(counter stored_bytes)
  parts="$(counter decoded_bytes) + $(counter deferred_bytes) + $(counter skipped_bytes) + $(counter dropped_bytes)"
  expect "memory is flat, within 5% and 1 MiB" "${memory[1]} <= ${memory[0]} * 105 / 100 + 1024"
  expect "descriptors are flat, but for a change of segment" "${descriptors[1]} <= ${descriptors[0]} + 2"
  expect "the ring stays under its cap" "${disk[1]} <= $ring_bytes"
  expect "the ring has wrapped; if not, run longer or faster" "$stored > 2 * $ring_bytes"
  expect "the ring stays 70% full" "${disk[0]} * 10 >= $ring_bytes * 7"
  expect "every byte of trace is accounted for" "$trace > 0 && $trace == $parts"
  "$programs/tracepipe" info -i "$kind.ring" >"$kind.info" 2>&1 || status=$?
  expect "the ring reads back; see $work/$kind.info" "$status == 0"

  read -r elapsed _ _ _ ticks < <(tail -n 1 "$kind.readings")
  cat <<REPORT
$kind
  trace bytes      $trace = $parts (decoded, deferred, skipped, dropped)
  stored bytes     $stored; a 512 MiB ring holds $(((512 << 20) * seconds / stored / 60)) minutes at this rate
  resident KiB     ${memory[0]} in the second third, ${memory[1]} in the last
  descriptors      ${descriptors[0]} in the second third, ${descriptors[1]} in the last
  ring bytes       ${disk[0]} to ${disk[1]}, of $ring_bytes
  CPU              $((ticks / $(getconf CLK_TCK))) s in $elapsed s
REPORT
done
((failures == 0)) || exit 1
say "The soak passed."
