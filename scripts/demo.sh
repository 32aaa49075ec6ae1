#!/usr/bin/env bash
# Fills a folder with the demo: the shop, its source, and recordings of it that tracepipe has stored.
# tracepipe and tracepipe-demo must be on the PATH. scripts/run.sh calls this.
set -euo pipefail

tracepipe-demo --story "${1:?give a folder for the demo}"
cd "$1"
rm -rf etm.tpz spe.tpz tests.tpz night

for name in etm spe tests; do
  tracepipe --quiet -o "$name.tpz" <"$name.perf"
done
# The names of the containers are under rootfs.
tracepipe --quiet --symfs rootfs -o ring:night --history 1M <night.perf
