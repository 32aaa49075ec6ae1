# shellcheck shell=bash
# Completion of tracepipe for bash. It does not need the bash-completion package's functions.

_tracepipe_offer() {
  mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "$@")
}

# _tracepipe_offer_item WORD CHOICES: the last item of a list with commas.
_tracepipe_offer_item() {
  _tracepipe_offer -P "${1%"${1##*,}"}" -W "$2" -- "${1##*,}"
  compopt -o nospace 2>/dev/null || true
}

_tracepipe() {
  local commands='record doctor script report diff calls top view annotate c2c dump info'
  local options='--all-cpus --count --dry-run --event --filter --freq --host --mmap-pages --no-jvm-maps --perf --perf-option
    --snapshot --ssh --trace
    --binary --comm --comms --commit-every --control --cpu --decoder --defer --dso --dsos --fields --flush
    --follow --format --help --inline --input --itrace --jobs --kallsyms --kcore --last --limit --listen --max-age --max-size
    --memory --no-auth --no-keep --on-overload --output --pid --quiet --sort --stats --symfs --tid --time
    --time-quantum --time-resolution --token-file --version --vmlinux --window
    --call-graph --callees --callers --children --header --no-children --ns --percent-limit --show-nr-samples
    --stdio --symbols
    --cgroup --cgroups --container --containers --phys-data --rotate --source-dir
    --baseline --history --history-step --label --credentials
    --call-trace --slowest --tree --trigger --before --after --holdoff --max-triggers'
  local formats='tpz: ring: text: csv: jsonl: perf: pprof: folded: svg: html: perfetto: autofdo: profgen: bolt: lcov: parquet: clickhouse: null:'
  local fields='comm pid tid cpu time ns tod event period late ip sym symoff dso dsoff build_id srcline addr
    addr_sym addr_dso flags flag_names el cycles callchain brstack brstacksym brstack_priv weight phys_addr
    data_src total_lat issue_lat xlat_lat spe_events spe_event_names spe_op spe_source spe_source_name
    spe_context prev_target host cgroup container insn data_sym gap gap_amount'
  local keys='symbol dso address srcline comm pid tid cpu time cacheline page phys_cacheline data_sym container
    cgroup host samples instructions calls branches mispredicted latency l1d_misses llc_misses tlb_misses'

  # bash makes words of their own out of the = in --option=value and the : in FORMAT:PATH.
  local word=${COMP_WORDS[COMP_CWORD]} at=$((COMP_CWORD - 1))
  if [[ $word == [=:] ]]; then
    word=
    at=$COMP_CWORD
  fi
  local previous=${COMP_WORDS[at]}
  [[ $previous != = ]] || previous=${COMP_WORDS[at - 1]}

  COMPREPLY=()
  case $previous in
    -o | --output)
      _tracepipe_offer -W "$formats" -- "$word"
      if [[ ${#COMPREPLY[@]} == 1 ]]; then compopt -o nospace 2>/dev/null || true; fi
      ;&
    : | -i | --input | --stats | --vmlinux | --kcore | --kallsyms | --control | --binary | --token-file | --credentials)
      compopt -o filenames 2>/dev/null || true
      _tracepipe_offer -f -- "$word"
      ;;
    --source-dir | --symfs)
      compopt -o filenames 2>/dev/null || true
      _tracepipe_offer -d -- "$word"
      ;;
    -F | --fields) _tracepipe_offer_item "$word" "$fields" ;;
    -s | --sort) _tracepipe_offer_item "$word" "$keys" ;;
    --format) _tracepipe_offer -W 'text csv json' -- "$word" ;;
    --trace) _tracepipe_offer -W 'auto etm spe branches samples' -- "$word" ;;
    --perf | --) _tracepipe_offer -c -- "$word" ;;
    --decoder) _tracepipe_offer -W 'auto native opencsd' -- "$word" ;;
    --on-overload) _tracepipe_offer -W 'block defer drop' -- "$word" ;;
    tracepipe | */tracepipe) _tracepipe_offer -W "$commands $options" -- "$word" ;;
    *)
      if [[ $word == -* ]]; then
        _tracepipe_offer -W "$options" -- "$word"
      else
        compopt -o filenames 2>/dev/null || true
        _tracepipe_offer -f -- "$word"
      fi
      ;;
  esac
  return 0
}

complete -F _tracepipe tracepipe
