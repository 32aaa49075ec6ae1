#!/usr/bin/env bash
# Sends an hour of each of 200 modelled hosts to a ClickHouse server on loopback. scripts/bench.sh runs it.
#
#   fleet.sh TRACEPIPE FLEET_HOST
set -euo pipefail

scratch=$(mktemp -d)
port=$((20000 + RANDOM % 10000))
"$(dirname "$0")/../e2e/fleet/server.sh" "$scratch/server" "$port" $((port + 1)) &>/dev/null &
server=$!
trap 'kill $server && wait; rm -rf "$scratch"' EXIT
mkdir "$scratch/symfs"
tracepipe=("$1" --quiet --symfs "$scratch/symfs")
fleet_host=$2
address=http://127.0.0.1:$port

figure() { awk "BEGIN { printf \"%-44s %10.2f\n\", \"$1\", $2 }"; }
sql() { curl -sf --noproxy '*' --retry 20 --retry-delay 1 --retry-connrefused --data-binary "$1" "$address"; }
server_seconds() { awk -v tick="$(getconf CLK_TCK)" '{ print ($14 + $15) / tick }' "/proc/$server/stat"; }
by_function=(report --format csv --sort "comm,symbol")

# send DATABASE HERTZ FIRST LAST: each host also adds its own report to a file, and its counters to another.
send() {
  local host
  for ((host = $3; host <= $4; host++)); do
    "$fleet_host" "$host" "$2" "$scratch/symfs" >"$scratch/host"
    "${tracepipe[@]}" "${by_function[@]}" "$scratch/host" -o "clickhouse:$address/$1" --label "release=1.$((host % 3))" \
      --stats "$scratch/stats" >>"$scratch/$1.csv"
    cat "$scratch/stats" >>"$scratch/$1.stats"
  done
}

# peak ARGUMENTS...: the most memory that it takes to read the fleet, in MiB.
peak() {
  /usr/bin/time -f %M -o "$scratch/peak" "${tracepipe[@]}" "$@" -i "clickhouse:$address/many" >/dev/null
  echo "$(<"$scratch/peak") / 1024"
}

sums() { awk -F, '$1 != "comm" { sum[$1 " " $2] += $4 } END { for (row in sum) print row, sum[row] }' | sort; }

sql "SELECT 1" >/dev/null
send many 1 1 20
few=("$(peak report)" "$(peak -o folded:-)")
send many 1 21 200
figure "fleet of 200, report's peak MiB" "$(peak report)"
figure "fleet of 200, report's peak over 20's (~1)" "($(peak report)) / (${few[0]})"
figure "fleet of 200, folded's peak over 20's (~1)" "($(peak -o folded:-)) / (${few[1]})"
"${tracepipe[@]}" "${by_function[@]}" "clickhouse:$address/many" | sums >"$scratch/sums"
figure "fleet of 200, millions of samples (2.88)" "$(awk '{ sum += $3 } END { print sum / 1e6 }' "$scratch/sums")"
wrong=$(sums <"$scratch/many.csv" | comm -3 - "$scratch/sums" | wc -l)
figure "fleet of 200, rows unlike the hosts' (0)" "$wrong"

# Sizes and costs at the usual rate of a continuous profiler. The first host sends the stacks.
send busy 19 1 1
rm "$scratch/busy.stats"
before=$(server_seconds)
send busy 19 2 5
figure "fleet at 19 Hz, server's CPU s/host/day" "($(server_seconds) - $before) * 24 / 4"
sent=$(awk -F: '/clickhouse_sent_bytes/ { sum += $2 } END { print sum }' "$scratch/busy.stats")
figure "fleet at 19 Hz, MB/host/day on the wire" "$sent * 24 / 4 / 1e6"
sql "OPTIMIZE TABLE busy.counts_v1 FINAL"
stored() { sql "SELECT sum($1) FROM system.parts WHERE active AND database = 'busy' AND table $2 IN ('counts_v1', 'steps_v1')"; }
rows=$(stored rows "")
figure "fleet at 19 Hz, million rows/host/day" "$rows * 24 / 5 / 1e6"
figure "fleet at 19 Hz, MB/host/day in the server" "$(stored bytes_on_disk "") * 24 / 5 / 1e6"
figure "fleet at 19 Hz, MB of stacks and names" "$(stored bytes_on_disk NOT) / 1e6"
before=$(server_seconds)
"${tracepipe[@]}" report "clickhouse:$address/busy" >/dev/null
figure "fleet report, million rows/server's CPU s" "$rows / 1e6 / ($(server_seconds) - $before)"
((wrong == 0))
