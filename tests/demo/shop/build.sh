#!/usr/bin/env bash
# Compiles shop.c into `shop` beside it. That file is committed, so that the demo needs no cross compiler, and
# shows the very addresses and counts that the guides do.
set -euo pipefail
cd -P "$(dirname "${BASH_SOURCE[0]}")"

only_marked_inlining=(-fno-inline-functions -fno-inline-small-functions -fno-early-inlining)
close_to_the_source=(-fno-if-conversion -fno-if-conversion2 -fno-ssa-phiopt --param logical-op-non-short-circuit=0
  -fno-schedule-insns -fno-schedule-insns2 -fno-tree-ter)
for_the_modelled_cpu=(-mgeneral-regs-only -mbranch-protection=none -ffreestanding -fno-pie -nostdlib -static)

aarch64-linux-gnu-gcc -O2 -gdwarf-4 -fdebug-prefix-map="$PWD"=. -Wall -Wextra -Werror \
  "${only_marked_inlining[@]}" "${close_to_the_source[@]}" "${for_the_modelled_cpu[@]}" \
  -Wl,--build-id=sha1,--emit-relocs,-z,max-page-size=4096 shop.c -o shop
