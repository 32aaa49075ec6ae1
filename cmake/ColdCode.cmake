# Cold code sets the work up, or presents its result. It does nothing for each sample, so the time to
# compile it matters more than its speed. A file that no pattern here matches is fully optimised.
set(cold_patterns
  "cli/[^/]*" "cli/(commands|page)/.*" "cli/checks/surprises" "record/.*"
  "live/(top|web)/[^/]*" "live/web/answers/(call_links|profile_json)" "live/model/(table|vitals)"
  "base/(error|gzip|names|stop_requests|units)"
  "ingest/(file_header|gap_advice|input_reader|stream_info|trace_units)"
  "decode/binaries/(containers|kernel)/(cgroup_path|container_names|kernel_finder|kernel_binary)"
  "decode/binaries/(build_id.*|debug_file|debuginfod|declarations|file_finder|host_match|regular_file)"
  "decode/binaries/(running_process|jit/(jit_finder|jit_identity|jit_places|unnamed_code))"
  "store/(ring/.*|history/folder.*|stored_extent|time_selection)"
  "sinks/analysis/(diff.*|flame|report.*|result_table|history/history_(output|text))"
  "sinks/analysis/(calls/call_tables|code/(annotation.*|coverage|sharing_table|source_files))"
  "sinks/export/(clickhouse/.*|svg/.*|compiler/(binary_choice|branch_formats|branch_sink))"
  "sinks/export/(empty_export|folded|lcov|pprof|profile_sinks)"
  "sinks/stages/(filter_text|itrace|calls/function_search|trigger/(signal_watch|trigger_options))"
  "pipeline/(missed_programs|perf_control|pipeline)")

add_library(cold_options INTERFACE)
target_compile_options(cold_options INTERFACE $<$<CONFIG:Release>:-Og>)
target_link_libraries(cold_options INTERFACE tracepipe_options)
