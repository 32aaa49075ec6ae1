#include "sinks/analysis/context_finder.hpp"

namespace tracepipe {

ContextFinder::ContextFinder(ProfileBuilder& builder, std::size_t rows_with_ids)
    : builder_(builder),
      rows_with_ids_(rows_with_ids),
      quantum_(builder.grouping().time_quantum == Time{} ? kEndOfTime : builder.grouping().time_quantum) {}

bool ContextFinder::keeps_ids() {
  if (rows_with_ids_ != 0 && builder_.rows() >= rows_with_ids_) dropped_ids_ = true;
  return !dropped_ids_;
}

ContextId ContextFinder::find(const Origin& origin, Time time, bool keep_pid) {
  const bool ids = keeps_ids();
  const Grouping& grouping = builder_.grouping();
  Context context{origin.comm, ids ? origin.pid : kNoPid, ids ? origin.tid : kNoTid, origin.cpu, time};
  if (grouping.host) context.host = host_;
  if (grouping.cgroup) context.cgroup = origin.cgroup.path();
  if (grouping.container && origin.cgroup)
    context.container = origin.cgroup.container().empty() ? kNoContainer : origin.cgroup.container();
  return builder_.context(coarsened(std::move(context), grouping, keep_pid));
}

ContextId ContextFinder::renewed(ContextId context) {
  if (keeps_ids()) return context;
  Context without_ids = builder_.profile()[context];
  without_ids.pid = kNoPid;
  without_ids.tid = kNoTid;
  return builder_.context(without_ids);
}

void ContextFinder::clear() {
  recent_.assign(kRecent, {});
  dropped_ids_ = false;
}

}  // namespace tracepipe
