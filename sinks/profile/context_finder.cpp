#include "sinks/profile/context_finder.hpp"

namespace tracepipe {

ContextFinder::ContextFinder(ProfileBuilder& builder, std::size_t rows_with_ids)
    : builder_(builder),
      rows_with_ids_(rows_with_ids),
      quantum_(builder.grouping().time_quantum == Time{} ? kEndOfTime : builder.grouping().time_quantum) {}

ContextId ContextFinder::find(const Origin& origin, Time time, bool keep_pid) {
  Context context =
      coarsened({origin.comm, origin.pid, origin.tid, origin.cpu, time}, builder_.grouping(), keep_pid);
  if (rows_with_ids_ != 0 && builder_.profile().rows.size() >= rows_with_ids_ && !builder_.knows(context)) {
    context.pid = kNoPid;
    context.tid = kNoTid;
  }
  return builder_.context(context);
}

}  // namespace tracepipe
