#!/bin/bash
# Stands in for perf when a guide's commands are tested. It plays the demo's recording of the kind that is asked for.
case $* in
  --version) echo "perf version 6.12.5" ;;
  *cs_etm* | *\ -j\ * | *\ -b\ *) cat "$DEMO/etm.perf" ;;
  *arm_spe*) cat "$DEMO/spe.perf" ;;
  *) cat "$DEMO/night.perf" ;;
esac
