#!/usr/bin/env bash
# How this folder was written: write.sh TRACEPIPE TRACEPIPE_DEMO
# The history has merged and fine steps of three runs. The two tables beside it come from the samples.
set -euo pipefail

tracepipe=$1 demo=$2 here=$(dirname "$0") scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
common=(--quiet --symfs "$scratch/symfs" --itrace=g) inputs=()

# add KIND SECONDS CAP
add() {
  "$demo" --kind "$1" --seconds "$2" --cpus 1 --rate 0.001 --fragment 1024 --churn 0 --symfs "$scratch/symfs" -o "$scratch/$1"
  "$tracepipe" "${common[@]}" -i "$scratch/$1" -o "ring:$scratch/ring" --history "$3"
  inputs+=(-i "$scratch/$1")
}

add spe 3000 128K
add brbe 70 1M
add etm 5 1M
cp -r "$scratch/ring/history" "$here"
"$tracepipe" report "${common[@]/--itrace=g/--no-children}" "${inputs[@]}" --sort comm,dso --format csv >"$here/samples.csv"
"$tracepipe" "${common[@]}" "${inputs[@]}" -o folded:- >"$here/samples.folded"
