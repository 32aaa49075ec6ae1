#!/usr/bin/env bash
# Writes a small history, the tables that it gives and the report on its samples, for a version of the schema.
#
#   write_version.sh TRACEPIPE TRACEPIPE_DEMO FOLDER
set -euo pipefail

scratch=$(mktemp -d)
address=http://127.0.0.1:28123
"$(dirname "$0")/server.sh" "$scratch/server" 28123 28124 &>/dev/null &
trap 'kill $! && wait; rm -rf "$scratch"' EXIT
sql() { curl -sf --noproxy '*' --retry 20 --retry-delay 1 --retry-connrefused --data-binary "$1" "$address"; }
sql "SELECT 1" >/dev/null

for kind in spe etm; do
  "$2" --kind "$kind" --size 0.01 --fragment 1024 --symfs "$scratch/symfs" -o "$scratch/$kind"
done
read_both=(--symfs "$scratch/symfs" "$scratch/spe" "$scratch/etm")
"$1" "${read_both[@]}" --itrace=g -o "ring:$scratch/ring" --history 1M -o "clickhouse:$address/old" --label release=1.0
mkdir -p "$3"
cp -r "$scratch/ring/history" "$3"
"$1" report "${read_both[@]}" --itrace=g --format csv --sort host,dso,symbol >"$3/report.csv"
for table in $(sql "SHOW TABLES FROM old"); do
  sql "SELECT * FROM old.$table FORMAT RowBinary" | gzip -9n >"$3/$table.bin.gz"
  sql "SHOW CREATE TABLE old.$table FORMAT TabSeparatedRaw"
done >"$3/tables.sql"
