#!/bin/bash
# Records a known program with each kind of trace that this machine has, compares tracepipe's rows with
# perf's, and packs the recordings and the verdict for a bug report.
set -uo pipefail

usage="usage: scripts/try-hardware.sh [-- COMMAND...]

Writes tracepipe-trial.tar.gz. The command is by default a small program that this script compiles.

  TRACEPIPE  the program to try (build/tracepipe, or else the one on PATH)
  PERF       the perf to record and to compare with (perf)
  SYMFS      where the command's binaries are, if not in their own places
  KINDS      what to try (etm spe branches samples)
  PATIENCE   the seconds after which a step that has not ended counts as failed (300)"

if (($# > 0)) && [[ $1 != -- ]]; then
  echo "$usage"
  [[ $1 == --help || $1 == -h ]]
  exit
fi
command=("${@:2}")
tracepipe=${TRACEPIPE:-$(dirname "${BASH_SOURCE[0]}")/../build/tracepipe}
[[ -x $tracepipe || -n ${TRACEPIPE:-} ]] || tracepipe=tracepipe
perf=${PERF:-perf}
read -ra kinds <<<"${KINDS:-etm spe branches samples}"
symfs=()
[[ -z ${SYMFS:-} ]] || symfs=(--symfs "$SYMFS")
# A step that hangs is worth a bug report too, so the script has to get past it.
in_time=(timeout --foreground --verbose --kill-after 10 "${PATIENCE:-300}")
export LC_ALL=C

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
pack=$scratch/tracepipe-trial
mkdir "$pack"
"$tracepipe" doctor --perf "$perf" | tee "$pack/doctor.txt" || exit

# The program calls known_function so many times, and ETM has to see each call. Its trace fits the smallest
# ring, so it is only made longer for the kinds that sample.
readonly calls=2000
if ((${#command[@]} == 0)); then
  cat >"$pack/known.c" <<'END'
#include <stdlib.h>
static volatile unsigned table[1 << 20];
__attribute__((noinline)) unsigned known_function(unsigned x) { return table[x % (1 << 20)] += x; }
int main(int count, char **words) {
  unsigned x = 1;
  for (int left = atoi(words[count - 1]); left > 0; --left) x = x * 1664525 + 1013904223 + known_function(x);
  return 0;
}
END
  "${CC:-cc}" -O1 -g -Wl,--build-id "$pack/known.c" -o "$pack/known" || exit
fi

# Both print one sorted line of hex digits for each row. Branches with an end outside the trace are left
# out, since perf and tracepipe show exceptions and the trace's ends in different ways.
perf_rows() {
  local script=("${in_time[@]}" "$perf" script -f -i "$2" "${symfs[@]}")
  case $1 in
    etm) "${script[@]}" --itrace=b -F ip,addr | awk 'NF >= 2 && $1 != "0" && $NF != "0" { print $1, $NF }' ;;
    spe) "${script[@]}" --itrace=i1i -F ip | awk '{ print $1 }' ;;
    branches) "${script[@]}" -F brstack | grep -oE '0x[0-9a-f]+/0x[0-9a-f]+' ;;
    samples) "${script[@]}" -G -F ip | awk '{ print $1 }' ;;
  esac | sed 's/0x//g' | sort
}

own_rows() {
  local csv=("${in_time[@]}" "$tracepipe" -q -i "$2" "${symfs[@]}" -o csv:-)
  case $1 in
    etm) "${csv[@]}" -F ip,addr | awk -F, 'NR > 1 && $1 !~ /^(0x)?0?$/ && $2 !~ /^(0x)?0?$/ { print $1, $2 }' ;;
    branches) "${csv[@]}" -F brstack | grep -oE '0x[0-9a-f]+/0x[0-9a-f]+' ;;
    *) "${csv[@]}" -F ip | tail -n +2 ;;
  esac | sed 's/0x//g' | sort
}

failures=0
verdict() {
  printf '%-9s %-8s %s\n' "$@" | tee -a "$pack/verdict.txt"
  [[ $2 != FAILED ]] || ((++failures))
}

# `record` itself, which reads perf's pipe.
try_live() {
  local kind=$1 stored=$pack/$1.tpz rows
  "${in_time[@]}" "$tracepipe" record --perf "$perf" --trace "$kind" "${symfs[@]}" -o "$stored" \
    --stats "$pack/$kind.json" -- "${run[@]}" >&2 ||
    { verdict "$kind" FAILED "tracepipe record failed; see $kind.log"; return; }
  if ((${#command[@]} > 0)); then
    rows=$("$tracepipe" -q -i "$stored" -o csv:- -F ip | tail -n +2 | wc -l)
    verdict "$kind" "$( ((rows > 0)) && echo ok || echo FAILED)" "tracepipe record stored $rows rows"
  elif [[ $kind == etm ]]; then
    rows=$("$tracepipe" -q -i "$stored" -o csv:- -F sym,flag_names | grep -c '^known_function,return')
    verdict "$kind" "$( ((rows == calls)) && echo ok || echo FAILED)" "tracepipe record saw $rows of $calls calls"
  else
    rows=$("$tracepipe" -q -i "$stored" -o csv:- -F sym | grep -c '^known_function$')
    verdict "$kind" "$( ((rows > 0)) && echo ok || echo FAILED)" "tracepipe record has $rows samples in known_function"
  fi
}

# The same options into a file, since perf cannot decode trace from a pipe.
compare_with_perf() {
  local kind=$1 recording=$pack/$1.data ours theirs shared
  eval "${in_time[*]} ${2% --control *} -o \"\$recording\" -- \"\${run[@]}\"" >&2 ||
    { verdict "$kind" FAILED "perf could not record to a file; see $kind.log"; return; }
  own_rows "$kind" "$recording" >"$scratch/ours"
  perf_rows "$kind" "$recording" >"$scratch/theirs"
  (($? != 124)) || { verdict "$kind" unknown "perf took too long to decode; raise PATIENCE"; return; }
  ours=$(wc -l <"$scratch/ours")
  theirs=$(wc -l <"$scratch/theirs")
  shared=$(comm -12 "$scratch/ours" "$scratch/theirs" | wc -l)
  ((theirs > 0)) || { verdict "$kind" unknown "tracepipe has $ours rows, and this perf decodes none"; return; }
  comm -3 "$scratch/ours" "$scratch/theirs" | uniq -c | head -n 1000 >"$pack/$kind.differences"
  # perf lets an exception replace the branch before it, so ETM's rows can differ by a few.
  local slack=0
  [[ $kind != etm ]] || slack=$((theirs / 100))
  verdict "$kind" "$( ((ours - shared <= slack && theirs - shared <= slack)) && echo ok || echo FAILED)" \
    "$shared rows agree, of tracepipe's $ours and perf's $theirs"
}

echo
for kind in "${kinds[@]}"; do
  run=("${command[@]}")
  ((${#run[@]} > 0)) || run=("$pack/known" "$([[ $kind == etm ]] && echo "$calls" || echo 20000000)")
  if line=$("$tracepipe" record --perf "$perf" --trace "$kind" --dry-run -- "${run[@]}" 2>"$pack/$kind.log"); then
    try_live "$kind" 2>>"$pack/$kind.log"
    compare_with_perf "$kind" "${line% -o - -- *}" 2>>"$pack/$kind.log"
  else
    verdict "$kind" absent "see above"
  fi
done

# Whoever reads the recordings needs the libraries that ran.
if [[ -x $pack/known ]]; then
  mkdir "$pack/libraries"
  ldd "$pack/known" | grep -oE '/[^ ]+' | xargs -r cp -L -t "$pack/libraries"
fi
"$tracepipe" --version >>"$pack/doctor.txt"
tar -C "$scratch" -czf tracepipe-trial.tar.gz tracepipe-trial || exit
echo
echo "tracepipe-trial.tar.gz has the recordings and this verdict. They name this host, its kernel and the paths that ran."
((failures == 0))
