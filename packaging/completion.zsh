#compdef tracepipe

_tracepipe_output() {
  if compset -P '[a-z]##:'; then
    _files
  else
    _alternative 'files:file:_files' \
      'formats:format:compadd -S : tpz ring text csv jsonl perf pprof folded svg html perfetto autofdo profgen bolt lcov parquet clickhouse null'
  fi
}

local -a fields=(comm pid tid cpu time ns tod event period late ip sym symoff dso dsoff build_id srcline addr
    addr_sym addr_dso flags flag_names el cycles callchain brstack brstacksym brstack_priv weight phys_addr
    data_src total_lat issue_lat xlat_lat spe_events spe_event_names spe_op spe_source spe_source_name
    spe_context prev_target host cgroup container insn data_sym gap gap_amount)
local -a keys=(symbol dso address srcline comm pid tid cpu time cacheline page phys_cacheline data_sym container
    cgroup host samples instructions calls branches mispredicted latency l1d_misses llc_misses tlb_misses)

_arguments -s \
  '1:command:((record\:"start perf and store the samples" doctor\:"say what the machine can trace"
    script\:"print the samples" report\:"tables by function" top\:"the busiest functions, live"
    diff\:"what changed" annotate\:"a function with its counts" c2c\:"cache lines that threads share"
    view\:"a page for a stored file or ring"
    calls\:"how long each call took" dump\:"list records and trace packets" info\:"say what a recording holds"))' \
  '*'{-i+,--input=}'[a perf stream, perf.data, .tpz or ring]:input:_files' \
  '*'{-o+,--output=}'[where to write, and in which format]:output:_tracepipe_output' \
  {-F+,--fields=}"[columns of text, csv and jsonl]:field:_values -s , field $fields" \
  {-a,--all-cpus}'[record every CPU]' \
  '*-p+[record these running processes]:pids:_sequence _pids' \
  '-G+[record only while this cgroup runs]:cgroup' \
  '--trace=[the kind of trace]:kind:(auto etm spe branches samples)' \
  '*'{-e+,--event=}'[an event as perf names it]:event' \
  {-c+,--count=}'[one sample in so many operations or events]:number' \
  '--freq=[samples a second]:number' \
  '*--filter=[trace only this function]:function' \
  {-S,--snapshot}'[keep only the trace before the end]' \
  {-m+,--mmap-pages=}'[the sizes of the rings]:sizes' \
  '--no-jvm-maps[do not ask JVMs for the names of their code]' \
  '--host=[run perf on a device]:host:_user_at_host' \
  '--ssh=[ssh and its options]:command' \
  '--perf=[the perf to run]:program:_command_names' \
  '*--perf-option=[one more word for perf record]:word' \
  '--dry-run[print the perf command]' \
  '--itrace=[which samples to make of trace]:letters' \
  '--follow[keep reading a .tpz or a ring as it grows]' \
  '--stats=[write all counters as JSON at exit]:file:_files' \
  {-q,--quiet}'[no status line and no summary]' \
  '*--symfs=[look for binaries here]:folder:_directories' \
  '*--source-dir=[look for source files here]:folder:_directories' \
  '--rotate=[how long each file of a parquet folder covers]:time' \
  '--phys-data[c2c goes by physical addresses]' \
  '--vmlinux=[the kernel image]:file:_files' \
  '--kcore=[the code of the kernel as it ran]:file:_files' \
  '--inline[show inlined functions as frames of their own]' \
  '--kallsyms=[the symbols of the kernel]:file:_files' \
  '*--pid=[only these processes]:pids:_sequence _pids' \
  '*--tid=[only these threads]:tids' \
  '*'{-C+,--cpu=}'[only these CPUs]:CPUs' \
  '*'{--comm=,--comms=}'[only threads with these names]:names' \
  '*'{--dso=,--dsos=}'[only code in these binaries]:names' \
  '*'{--cgroup=,--cgroups=}'[only these cgroups and those below them]:paths' \
  '*'{--container=,--containers=}'[only these containers, pods or systemd units]:names' \
  '--time=[only this range of time]:range' \
  '--time-resolution=[keep an ETM timestamp once time has moved this far]:time' \
  '--window=[how long samples wait for other CPUs]:time' \
  '--memory=[the budget for everything in flight]:size' \
  {-j+,--jobs=}'[decode workers]:number' \
  '--decoder=[the ETM engine]:engine:(auto native opencsd)' \
  '--max-size=[the most that a ring holds]:size' \
  '--max-age=[delete what is older from a ring]:time' \
  '--history=[keep summaries beside the ring, under this limit]:size' \
  '--history-step=[the length of a step of history]:time' \
  '*--label=[a label to send to ClickHouse, or to choose hosts by]:key=value' \
  '--credentials=[USER\:PASSWORD for ClickHouse]:file:_files' \
  '--baseline=[the range that diff compares with]:range' \
  '--flush=[how often output is made readable]:time' \
  '--control=[the control FIFO of perf]:FIFO:_files' \
  '--commit-every=[disable and enable perf this often]:time' \
  '--on-overload=[what to do when decoding falls behind]:policy:(block defer drop)' \
  '--defer[store all ETM trace undecoded]' \
  '--no-keep[do not store raw trace that met a missing binary]' \
  {-s+,--sort=}"[what the rows of a report are]:key:_values -s , key $keys" \
  '--time-quantum=[the length of a row when sorting by time]:time' \
  '--format=[how tables are printed]:format:(text csv json)' \
  '--limit=[rows per table]:number' \
  '--percent-limit=[leave out rows with a smaller share]:percent' \
  {-g,--call-graph}'[add inclusive shares and the call tree]' \
  '--callers=[the tree of what calls a function]:symbol' \
  '--callees=[the tree of what a function calls]:symbol' \
  '--children[add inclusive shares]' \
  '--no-children[order rows by their own share]' \
  {-n,--show-nr-samples}'[show the samples of each row]' \
  '--header[first describe the recording]' \
  '--stdio[plain tables]' \
  '*'{-S+,--symbols=}'[only code in these functions]:names' \
  '--ns[times to the nanosecond]' \
  '--call-trace[calls and returns, indented]' \
  '--slowest=[list so many of the slowest calls]:number' \
  '--tree[show what each of those calls did]' \
  '*--trigger=[output only the trace around this]:when:(fault signal)' \
  '--before=[trace to keep before a trigger]:time' \
  '--after=[trace to keep after a trigger]:time' \
  '--holdoff=[the least time between triggers]:time' \
  '--max-triggers=[fire no more often than this]:number' \
  '--last=[only the final branches of each thread]:number' \
  '--binary=[the program that a profile describes]:file:_files' \
  '--listen=[serve the live page, metrics and pprof]:address' \
  '--token-file=[the bearer token]:file:_files' \
  '--no-auth[serve on any address with no token]' \
  '*:path:_files' \
  '(- *)'{-h,--help}'[print the options]' \
  '(- *)--version[print the version]'
