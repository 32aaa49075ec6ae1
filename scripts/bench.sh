#!/usr/bin/env bash
# Measures tracepipe beside perf, OpenCSD alone and zstd, and prints one figure a line.
#
#   bench.sh                                    on generated recordings
#   bench.sh RECORDING [SYMFS [PERF_DATA]]      on yours: a pipe stream, and for perf the same in file form
#
# A speed is the best of $RUNS (7) runs. A ratio is the median of as many pairs, whose two sides take turns,
# so that a machine whose speed drifts treats both alike. docs/performance.md says what each figure means.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

install_lists "$packages/build.txt" "$packages/bench.txt"
configure "$root/build"
build "$root/build" tracepipe tracepipe-demo opencsd-alone crowd fleet-host

runs=${RUNS:-7}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
symfs=${2:-$scratch/symfs}
mkdir "$scratch/symfs"
tracepipe=("$root/build/tracepipe" --quiet --symfs "$symfs")
store=("${tracepipe[@]}" -o tpz:-)

calc() { awk "BEGIN { print $1 }"; }
figure() { printf '%-44s %10.2f\n' "$1" "$(calc "$2")"; }
megabytes() { calc "$(wc -c <"$1") / 1e6"; }

# once cpu|wall|byte INPUT COMMAND...: seconds that the command takes to read INPUT from a pipe. With `byte`
# it is CPU seconds for each MB of INPUT, or of $file where that is /dev/null.
once() {
  local clock=$1 input=$2 TIMEFORMAT='%3U %3S %3R' times size=1
  shift 2
  # shellcheck disable=SC2002  # The input must be a pipe.
  times=$(cat "$input" | { time "$@" >/dev/null 2>"$scratch/errors"; } 2>&1) || {
    say "$* failed: $(tail -n 3 "$scratch/errors")"
    exit 1
  }
  [[ $clock == byte ]] && size=$(megabytes "$([[ $input == /dev/null ]] && echo "$file" || echo "$input")")
  awk -v clock="$clock" -v size="$size" '{ t = clock == "wall" ? $3 : $1 + $2; print (t < 0.001 ? 0.001 : t) / size }' <<<"$times"
}

# best ARGUMENTS_OF_ONCE...
best() {
  local run
  for ((run = 0; run < runs; run++)); do once "$@"; done | sort -g | sed -n 1p
}

# ratio NAME ARGUMENTS_OF_ONCE... over ARGUMENTS_OF_ONCE...
ratio() {
  local name=$1 first=() run one other ratios=()
  shift
  while [[ $1 != over ]]; do first+=("$1") && shift; done
  shift
  for ((run = 0; run < runs; run++)); do
    one=$(once "${first[@]}")
    other=$(once "$@")
    ratios+=("$(calc "$one / $other")")
  done
  figure "$name" "$(printf '%s\n' "${ratios[@]}" | sort -g | sed -n "$(((runs + 1) / 2))p")"
}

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

# on_terminal SECONDS COMMAND...: gives it a terminal as well as stdin, and presses q after that long.
on_terminal() {
  local seconds=$1
  shift
  { sleep "$seconds" && printf q; } | TERM=xterm SHELL=$BASH script -qec "${*@Q} <&3" /dev/null
} 3<&0

# What watching adds to the cost of storing.
views() {
  local name=$1 input=$2 port=$((20000 + RANDOM % 10000)) client
  local plain=(cpu "$input" "${store[@]}")
  ratio "$name with --listen, over without" "${plain[@]}" --listen "$port" over "${plain[@]}"
  for client in read stall; do
    # It asks at one port only, so the other run has no client.
    ask "$port" "$client" &
    ratio "$name with a client ($client), over --listen" \
      "${plain[@]}" --listen "$port" over "${plain[@]}" --listen 0
    kill $!
  done
  local top=("${tracepipe[@]}" top -o tpz:/dev/null) long_enough
  ratio "$name with top, over without" cpu "$input" "${top[@]}" over "${plain[@]}"
  long_enough=$(calc "3 * $(once cpu "$input" "${top[@]}") + 1")
  ratio "$name with top on a terminal, over without" \
    cpu "$input" on_terminal "$long_enough" "${top[@]}" over "${plain[@]}"
}

# peers NAME STREAM [PERF_DATA]
peers() {
  local name=$1 input=$2 file=${3:-} view=(--itrace=i1i -F "cpu,time,ip,addr,weight") rows=(--itrace=i1i)
  local ours=(byte "$input" "${store[@]}")
  ratio "$name times zstd -3" byte "$input" zstd -3 --single-thread over "${ours[@]}"
  if "${tracepipe[@]}" info -i "$input" | grep '^trace: *CoreSight' >/dev/null; then
    # perf's cheapest way through the trace, against our every branch.
    view=(--itrace=i100000i -F ip)
    rows=(--itrace=b)
    local opencsd=(sh -c '"$@"; cat >/dev/null' - "$root/build/opencsd-alone" "$symfs")
    runs=3 ratio "$name times OpenCSD alone" byte "${file:-$input}" "${opencsd[@]}" over "${ours[@]}"
  fi
  [[ -n $file ]] || return 0
  local perf=(perf script -f -i "$file" --symfs "$symfs")
  ratio "$name times perf" byte /dev/null "${perf[@]}" "${view[@]}" over "${ours[@]}"
  rows+=(-F "comm,tid,cpu,ip,sym,dso,addr")
  ratio "$name script, times perf script" \
    cpu /dev/null "${perf[@]}" "${rows[@]}" over cpu /dev/null "${tracepipe[@]}" script -i "$file" "${rows[@]}"
}

# compare NAME STREAM [PERF_DATA]
compare() {
  local name=$1 input=$2 seconds cold
  local writing=(cpu "$input" "${store[@]}")
  seconds=$(best "${writing[@]}")
  figure "$name MB/s" "$(megabytes "$input") / $seconds"
  # The first megabyte meets all its code for the first time. Being cut off, it ends with status 3.
  head -c 1000000 "$input" >"$scratch/start"
  cold=$(best cpu "$scratch/start" sh -c '"$@" || [ $? = 3 ]' - "${store[@]}")
  figure "$name MB/s, first MB (cold caches)" "$(megabytes "$scratch/start") / $cold"
  if (($(wc -c <"$input") > 8000000)); then
    figure "$name MB/s, the rest (warm caches)" "($(megabytes "$input") - 1) / ($seconds - $cold)"
  fi
  peers "$@"

  "${store[@]}" <"$input" >"$scratch/stored.tpz" 2>/dev/null
  figure "$name size over zstd -3" "$(wc -c <"$scratch/stored.tpz") / $(zstd -3c "$input" | wc -c)"
  ratio "$name report, over writing" cpu "$input" "${tracepipe[@]}" report over "${writing[@]}"
  ratio "$name a filter that keeps all, over none" "${writing[@]}" --cpu 0-255 over "${writing[@]}"
  local ring=(cpu "$input" "${tracepipe[@]}" -o "ring:$scratch/ring" --max-size 16M)
  ratio "$name with --history, over without (<= 1.25)" "${ring[@]}" --history 64M over "${ring[@]}"
  ratio "$name pprof, over writing" cpu "$input" "${tracepipe[@]}" -o pprof:- over "${writing[@]}"
  if [[ $name == etm ]]; then
    ratio "$name coverage, over writing" cpu "$input" "${tracepipe[@]}" -o lcov:- over "${writing[@]}"
  elif [[ $name == spe ]]; then
    ratio "$name Parquet, over CSV" cpu "$input" "${tracepipe[@]}" -o parquet:- over cpu "$input" "${tracepipe[@]}" -o csv:-
    ratio "$name Parquet, over CSV, into files" \
      cpu "$input" "${tracepipe[@]}" -o "$scratch/rows.parquet" over cpu "$input" "${tracepipe[@]}" -o "$scratch/rows.csv"
    rm "$scratch"/rows.*
    figure "$name Parquet's size over CSV's" \
      "$("${tracepipe[@]}" -o parquet:- <"$input" | wc -c) / $("${tracepipe[@]}" -o csv:- <"$input" | wc -c)"
  fi
  ratio "$name report on the .tpz, over writing" \
    cpu /dev/null "${tracepipe[@]}" report -i "$scratch/stored.tpz" over "${writing[@]}"
  ratio "$name -j2, times -j1 by the clock" \
    wall /dev/null "${store[@]}" -j1 -i "$input" over wall /dev/null "${store[@]}" -j2 -i "$input"
  thread_shares "$name" "$input"
  views "$name" "$input"
  /usr/bin/time -f %M -o "$scratch/peak" "${store[@]}" --memory 64M --window inf <"$input" >/dev/null 2>&1
  figure "$name peak MiB at --memory 64M" "$(<"$scratch/peak") / 1024"
}

generate() { "$root/build/tracepipe-demo" --symfs "$symfs" "$@"; }

# scaling KIND MEGABYTES: cost per byte of each shape of recording, over that of four CPUs and four processes.
# No process comes or goes, or shorter time slices would bring more processes too.
scaling() {
  local kind=$1 shape common=(--kind "$1" --size "$2" --churn 0)
  generate "${common[@]}" -o "$scratch/usual"
  for shape in "--cpus 256" "--processes 1" "--processes 10000" "--fragment 4096" "--fragment 1024"; do
    # shellcheck disable=SC2086  # An option and its value.
    generate "${common[@]}" $shape -o "$scratch/shaped"
    ratio "$kind cost with $shape" byte "$scratch/shaped" "${store[@]}" over byte "$scratch/usual" "${store[@]}"
  done
}

# The cost of a branch in other kinds of ETM trace, over that with Linux's dense timestamps alone.
other_etm() {
  local kind
  branches_in() { "${tracepipe[@]}" -i "$1" -o null:- --stats /dev/stdout | sed -n 's/.*"branches": *\([0-9]*\).*/\1/p'; }
  per_branch() { calc "$(best cpu "$1" "${store[@]}") / $(branches_in "$1")"; }
  generate --kind etm --size 64 -o "$scratch/usual"
  for kind in --sparse --cycle-counts --return-stack; do
    generate --kind etm --size 64 "$kind" -o "$scratch/shaped"
    figure "etm cost of a branch with $kind" "$(per_branch "$scratch/shaped") / $(per_branch "$scratch/usual")"
  done
}

# JIT code beside a file's, in one process. Each recording has a folder of its own for its jitdump.
jit_code() {
  local one=(--kind etm --size 64 --processes 1 --churn 0) reuse
  generate "${one[@]}" -o "$scratch/usual"
  # jit_case NAME DEMO_OPTIONS...
  jit_case() { "$root/build/tracepipe-demo" "${one[@]}" --jit --symfs "$scratch/$1" -o "$scratch/$1.perf" "${@:2}"; }
  jit_case plain
  ratio "etm through JIT code, over a file's (<= 1.3)" \
    cpu "$scratch/plain.perf" "${store[@]}" --symfs "$scratch/plain" over cpu "$scratch/usual" "${store[@]}"
  for reuse in 0 90; do
    jit_case few --size 4 --rate 1 --loads 100000 --reuse "$reuse"
    jit_case many --size 4 --rate 1 --loads 1000000 --reuse "$reuse"
    local many=("${store[@]}" --symfs "$scratch/many")
    runs=3 ratio "1M loads, $reuse% reused, over 100k (~10)" \
      cpu "$scratch/many.perf" "${many[@]}" over cpu "$scratch/few.perf" "${store[@]}" --symfs "$scratch/few"
    /usr/bin/time -f %M -o "$scratch/peak" "${many[@]}" --memory 64M <"$scratch/many.perf" >/dev/null 2>&1
    figure "1M loads, $reuse% reused, MiB at --memory 64M" "$(<"$scratch/peak") / 1024"
  done
}

# timed_calls STREAM: on dense ETM, each is to cost at most 1.5 times as much as storing.
timed_calls() {
  local input=$1 symbol
  local writing=(cpu "$input" "${store[@]}")
  # Of the functions that are called often, the one that takes the most time.
  symbol=$("${tracepipe[@]}" calls -i "$input" --format csv | awk -F, 'NR > 1 && $1 >= 1000 && !found++ { print $NF }')
  ratio "etm calls SYMBOL, over writing" cpu "$input" "${tracepipe[@]}" calls "$symbol" over "${writing[@]}"
  ratio "etm an armed trigger, over writing" "${writing[@]}" --trigger "$symbol>1h" over "${writing[@]}"
}

if (($#)); then
  compare recording "$1" "${3:-}"
  exit
fi

# generated KIND MEGABYTES MEGABYTES_FOR_PERF MEGABYTES_FOR_SCALING
generated() {
  generate --kind "$1" --size "$2" -o "$scratch/stream"
  generate --kind "$1" --size "$3" --file -o "$scratch/perf.data"
  compare "$1" "$scratch/stream" "$scratch/perf.data"
  scaling "$1" "$4"
}

generated etm 64 1 128
timed_calls "$scratch/stream"
other_etm
generated spe 256 32 1000
jit_code
generate --kind etm --size 0.01 --fragment 1024 -o "$scratch/tiny"
start_up=$(best cpu "$scratch/tiny" "${store[@]}")
figure "start-up, ms by the clock" "1000 * $(best wall "$scratch/tiny" "${store[@]}")"
idle=$(once cpu <(cat "$scratch/tiny" && sleep 5) "${store[@]}")
figure "5 s on an idle pipe, ms of CPU" "1000 * ($idle - $start_up)"

# peak COMMAND...: the most memory that it takes, in MiB.
peak() {
  /usr/bin/time -f %M -o "$scratch/peak" "$@" >/dev/null 2>&1
  calc "$(<"$scratch/peak") / 1024"
}

# summarised NAME CAP SECONDS DEMO_OPTIONS...: keeps that much SPE in a ring and a history, and prints the peak in MiB.
summarised() {
  generate --kind spe --seconds "$3" "${@:4}" |
    peak "${tracepipe[@]}" -o "ring:$scratch/$1" --max-size 4M --memory 64M --history "$2"
}
history_bytes() { du -sB1 "$scratch/$1/history" | cut -f1; }

# The service samples one operation in 2^20, which is 0.183 MB/s of a core that does 3 billion a second.
summarised service 64M 3600 --cpus 4 --rate 0.732 >/dev/null
figure "history of the service, MB/core/day (<= 5)" "$(history_bytes service) * 24 / 4 / 1e6"
slow=(--cpus 1 --rate 0.001 --fragment 1024 --churn 0)
figure "history, peak of 30 days over 3 (~1)" \
  "$(summarised month 4M $((30 * 86400)) "${slow[@]}") / $(summarised days 4M $((3 * 86400)) "${slow[@]}")"
figure "history of 30 days, over its cap (<= 1)" "$(history_bytes month) / (4 * 1024 * 1024)"
last_day=(-i "$scratch/days/history" --time last:24h)
for query in profile survey; do
  ratio "page's $query of a day, over report (<= 3)" \
    cpu /dev/null "$root/build/tracepipe" view "${last_day[@]}" --answer "what=$query" \
    over cpu /dev/null "${tracepipe[@]}" report -g "${last_day[@]}"
done

for shape in mappings forks no-exits binaries; do
  "$root/build/crowd" "$shape" 20000 >"$scratch/few"
  "$root/build/crowd" "$shape" 200000 >"$scratch/many"
  tight=("${store[@]}" --memory 32M)
  ratio "crowd of $shape, cost at 10 times the count" byte "$scratch/many" "${tight[@]}" over byte "$scratch/few" "${tight[@]}"
  figure "crowd of $shape, top's peak over --memory" "$(peak "${tracepipe[@]}" top --memory 32M -i "$scratch/many") / 32"
done
for _ in {1..3000}; do cat "$scratch/tiny"; done | "${store[@]}" >"$scratch/streams.tpz" 2>/dev/null
figure "3,000 stored streams, top's peak over --memory" "$(peak "${tracepipe[@]}" top --memory 32M -i "$scratch/streams.tpz") / 32"

if PATH=$PATH:/usr/sbin command -v clickhouse-server >/dev/null; then
  "$root/tests/bench/fleet.sh" "$root/build/tracepipe" "$root/build/fleet-host"
else
  say "clickhouse-server is not installed, so the fleet is skipped."
fi
