#!/usr/bin/env bash
# Measures tracepipe beside perf, OpenCSD alone and zstd, and prints one figure a line.
#
#   bench.sh                                    on generated recordings
#   bench.sh RECORDING [SYMFS [PERF_DATA]]      on yours: a pipe stream, and for perf the same in file form
#
# Times are the best of $RUNS (5). docs/performance.md says what each figure means.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

install_lists "$packages/build.txt" "$packages/bench.txt"
configure "$root/build"
build "$root/build" tracepipe tracepipe-demo opencsd-alone

runs=${RUNS:-5}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
symfs=${2:-$scratch/symfs}
mkdir "$scratch/symfs"
tracepipe=("$root/build/tracepipe" --quiet --symfs "$symfs")
store=("${tracepipe[@]}" -o tpz:-)

calc() { awk "BEGIN { print $1 }"; }
figure() { printf '%-44s %10.2f\n' "$1" "$(calc "$2")"; }
megabytes() { calc "$(wc -c <"$1") / 1e6"; }

# best cpu|wall INPUT COMMAND...: seconds that the command takes to read INPUT from a pipe.
best() {
  local clock=$1 input=$2 TIMEFORMAT='%3U %3S %3R' run
  shift 2
  for ((run = 0; run < runs; run++)); do
    # shellcheck disable=SC2002  # The input must be a pipe.
    cat "$input" | { time "$@" >/dev/null 2>"$scratch/errors"; } 2>&1 || {
      say "$* failed: $(tail -n 3 "$scratch/errors")"
      exit 1
    }
  done | awk -v clock="$clock" '{ t = clock == "cpu" ? $1 + $2 : $3; if (NR == 1 || t < least) least = t }
                                END { print (least < 0.001 ? 0.001 : least) }'
}

# speed INPUT COMMAND...: million bytes of input per second of CPU time.
speed() { calc "$(megabytes "$1") / $(best cpu "$@")"; }

# The share of CPU time that each thread takes. The busiest serial one limits what -j can give.
thread_shares() {
  local name=$1 input=$2
  if ! perf record -q -e cpu-clock -F 10000 -o "$scratch/threads.data" -- "${store[@]}" -j1 <"$input" >/dev/null 2>&1; then
    say "perf may not record here, so the threads' shares are skipped."
    return
  fi
  local reader decoder writer
  read -r reader decoder writer < <(perf script -f -i "$scratch/threads.data" -F comm 2>/dev/null |
    awk '{ n[$1]++ } END { print n["tp-read"] / NR, n["tp-decode"] / NR, n["tracepipe"] / NR }')
  figure "$name reader's share, %" "100 * $reader"
  figure "$name writer's share, %" "100 * $writer"
  figure "$name workers that these can feed" "$decoder / ($reader > $writer ? $reader : $writer)"
}

# ask PORT read|stall: requests what the live page does, again and again.
ask() {
  while sleep 0.25; do
    {
      printf 'GET /internal/page-state?scope=recent&after=0 HTTP/1.0\r\nHost: localhost\r\n\r\n' >&3
      if [[ $2 == read ]]; then cat <&3 >/dev/null; else sleep 1; fi
    } 3<>"/dev/tcp/127.0.0.1/$1" || continue
  done 2>/dev/null
}

# What watching adds to the cost of storing.
views() {
  local name=$1 input=$2 port=$((20000 + RANDOM % 10000)) plain listening client
  plain=$(best cpu "$input" "${store[@]}")
  listening=$(best cpu "$input" "${store[@]}" --listen "$port")
  figure "$name with --listen, over without" "$listening / $plain"
  for client in read stall; do
    ask "$port" "$client" &
    figure "$name with a client ($client), over --listen" "$(best cpu "$input" "${store[@]}" --listen "$port") / $listening"
    kill $!
  done
  figure "$name with top, over without" "$(best cpu "$input" "${tracepipe[@]}" top -o tpz:/dev/null) / $plain"
}

# compare NAME STREAM [PERF_DATA]
compare() {
  local name=$1 input=$2 file=${3:-} view=(--itrace=i1i -F "cpu,time,ip,addr,weight") rows=(--itrace=i1i)
  local seconds ours cold
  seconds=$(best cpu "$input" "${store[@]}")
  ours=$(calc "$(megabytes "$input") / $seconds")
  figure "$name MB/s" "$ours"
  # The first megabyte meets all its code for the first time. Being cut off, it ends with status 3.
  head -c 1000000 "$input" >"$scratch/start"
  cold=$(best cpu "$scratch/start" sh -c '"$@" || [ $? = 3 ]' - "${store[@]}")
  figure "$name MB/s, first MB (cold caches)" "$(megabytes "$scratch/start") / $cold"
  if (($(wc -c <"$input") > 8000000)); then
    figure "$name MB/s, the rest (warm caches)" "($(megabytes "$input") - 1) / ($seconds - $cold)"
  fi
  figure "$name times zstd -3" "$ours / $(speed "$input" zstd -3 --single-thread)"

  if "${tracepipe[@]}" info -i "$input" | grep '^trace: *CoreSight' >/dev/null; then
    # perf's cheapest way through the trace, against our every branch.
    view=(--itrace=i100000i -F ip)
    rows=(--itrace=b)
    figure "$name times OpenCSD alone" "$ours / $(runs=1 speed "${file:-$input}" sh -c '"$@"; cat >/dev/null' - "$root/build/opencsd-alone" "$symfs")"
  fi
  if [[ -n $file ]]; then
    local perf=(perf script -f -i "$file" --symfs "$symfs")
    figure "$name times perf" "$ours / ($(megabytes "$file") / $(best cpu /dev/null "${perf[@]}" "${view[@]}"))"
    rows+=(-F "comm,tid,cpu,ip,sym,dso,addr")
    figure "$name script, times perf script" \
      "$(runs=2 best cpu /dev/null "${perf[@]}" "${rows[@]}") / $(best cpu /dev/null "${tracepipe[@]}" script -i "$file" "${rows[@]}")"
  fi

  "${store[@]}" <"$input" >"$scratch/stored.tpz" 2>/dev/null
  figure "$name size over zstd -3" "$(wc -c <"$scratch/stored.tpz") / $(zstd -3c "$input" | wc -c)"
  figure "$name report, over writing" "$(best cpu "$input" "${tracepipe[@]}" report) / $seconds"
  figure "$name pprof, over writing" "$(best cpu "$input" "${tracepipe[@]}" -o pprof:-) / $seconds"
  figure "$name report on the .tpz, over writing" "$(best cpu /dev/null "${tracepipe[@]}" report -i "$scratch/stored.tpz") / $seconds"
  figure "$name -j2, times -j1 by the clock" \
    "$(best wall /dev/null "${store[@]}" -j1 -i "$input") / $(best wall /dev/null "${store[@]}" -j2 -i "$input")"
  thread_shares "$name" "$input"
  views "$name" "$input"
  /usr/bin/time -f %M -o "$scratch/peak" "${store[@]}" --memory 64M --window inf <"$input" >/dev/null 2>&1
  figure "$name peak MiB at --memory 64M" "$(<"$scratch/peak") / 1024"
}

generate() { "$root/build/tracepipe-demo" --symfs "$symfs" "$@"; }

# Cost per byte of each shape of recording, over that of four CPUs and four processes.
scaling() {
  local kind=$1 usual shape
  usual=$(speed "$scratch/$kind" "${store[@]}")
  for shape in "--cpus 256" "--processes 1" "--processes 10000" "--fragment 1024"; do
    # shellcheck disable=SC2086  # An option and its value.
    generate --kind "$kind" --size 64 $shape -o "$scratch/shaped"
    figure "$kind cost with $shape" "$usual / $(speed "$scratch/shaped" "${store[@]}")"
  done
}

if (($#)); then
  compare recording "$1" "${3:-}"
  exit
fi

for kind in etm spe; do
  generate --kind "$kind" --size 64 -o "$scratch/$kind"
  generate --kind "$kind" --size "$([[ $kind == etm ]] && echo 1 || echo 16)" --file -o "$scratch/$kind.data"
  compare "$kind" "$scratch/$kind" "$scratch/$kind.data"
  scaling "$kind"
done
generate --kind etm --size 0.01 --fragment 1024 -o "$scratch/tiny"
start_up=$(best cpu "$scratch/tiny" "${store[@]}")
figure "start-up, ms by the clock" "1000 * $(best wall "$scratch/tiny" "${store[@]}")"
figure "5 s on an idle pipe, ms of CPU" "1000 * ($(runs=1 best cpu <(cat "$scratch/tiny" && sleep 5) "${store[@]}") - $start_up)"
