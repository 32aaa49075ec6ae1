#!/usr/bin/env bash
# Runs the libFuzzer targets under ASan and UBSan: fuzz.sh [SECONDS [TARGET...]].
# The default is 600 seconds each for stream, spe, etm, tpz, history, jitdump and perf_map.
# Inputs and findings stay in build-fuzz/inputs.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

seconds=${1:-600}
targets=("${@:2}")
((${#targets[@]})) || targets=(stream spe etm tpz history jitdump perf_map)
inputs=$root/build-fuzz/inputs

install_lists "$packages/build.txt" "$packages/fuzz.txt"
configure "$root/build"
build "$root/build" tracepipe write_fuzz_seeds
# No unity build, since the fuzzers replace single files of the libraries.
configure "$root/build-fuzz" -DCMAKE_UNITY_BUILD=OFF \
  -DCMAKE_CXX_COMPILER=clang++-19 -DTRACEPIPE_FUZZ=ON -DTRACEPIPE_SANITIZE=address,undefined \
  -DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_FLAGS="-O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS -Wno-deprecated-declarations"
build "$root/build-fuzz" "${targets[@]/%/_fuzzer}"

"$root/build/tests/fuzz/write_fuzz_seeds" "$inputs"
mkdir -p "$inputs/tpz" "$inputs/history"
for stream in "$inputs"/stream/seed-*; do
  for option in --itrace=e --itrace=i50il --defer; do
    # Status 3 is for the seeds that are damaged on purpose.
    "$root/build/tracepipe" --quiet --symfs "$inputs/symfs" "$option" -i "$stream" -o tpz:- \
      >"$inputs/tpz/${stream##*/}$option" 2>/dev/null || (($? == 3))
  done
  "$root/build/tracepipe" --quiet --symfs "$inputs/symfs" -i "$stream" -o "ring:$inputs/ring" --history 1M \
    2>/dev/null || (($? == 3))
done
cp "$inputs"/ring/history/* "$inputs/history"
rm -r "$inputs/ring"

for target in "${targets[@]}"; do
  say "== $target"
  "$root/build-fuzz/tests/fuzz/${target}_fuzzer" -max_total_time="$seconds" -max_len=16384 -timeout=30 \
    -print_final_stats=1 -artifact_prefix="$inputs/$target-" "$inputs/$target"
done
