#include "sinks/stages/call_stacks.hpp"

#include "sinks/stages/stretch_cache.hpp"
#include "sinks/stages/thread_stacks.hpp"

namespace tracepipe {

class CallStacks::Impl {
 public:
  explicit Impl(Listener& listener) : listener_(listener), threads_(listener, true, CallStack::kDeepest) {}

  void consume(const Batch& batch, const Span& span) {
    if (span.kind != ItemKind::run) return threads_.note(batch, span);
    for (const Run& run : span.of(batch.runs)) follow(batch, run, span.late);
  }

  void clear() { threads_.clear(); }

 private:
  void follow(const Batch& batch, const Run& run, bool late) {
    CallStack& stack = threads_.enter(batch, run, late).stack;
    const std::span<const Step> steps = batch.steps_of(run);
    if (!steps.empty()) stretches_.use(batch.flow);
    for (std::size_t index = 0; index < steps.size(); ++index) {
      const Step& step = steps[index];
      const MappingPtr& mapping = batch.mappings[raw(step.mapping)];
      const std::span<const Stretch> parts = stretches_.of(step.path);
      for (std::size_t part = 0; part + 1 < parts.size(); ++part) {
        listener_.ran(stack, step, parts[part]);
        threads_.call(stack, mapping, mapping->address_of(parts[part].last), parts[part].last_size,
                      mapping->address_of(parts[part + 1].start));
      }
      listener_.ran(stack, step, parts.back());
      if (parts.back().leaves_by < BranchKind::call) continue;
      branch(stack, mapping, parts.back(),
             {batch, index + 1 == steps.size() ? run.next : batch.start_of(steps[index + 1])});
    }
    threads_.leave(stack, batch, run);
  }

  void branch(CallStack& stack, const MappingPtr& mapping, const Stretch& from, CodePlace to) {
    const Address site = mapping->address_of(from.last);
    if (is_call(from.leaves_by)) {
      threads_.call(stack, mapping, site, from.last_size, to.address);
    } else if (from.leaves_by == BranchKind::function_return) {
      threads_.return_to(stack, to);
    } else if (from.leaves_by == BranchKind::exception_return) {
      threads_.return_from_exception(stack, to);
    } else {
      threads_.jump_indirectly(stack, {site, mapping.get()}, to);
    }
  }

  Listener& listener_;
  ThreadStacks threads_;
  StretchCache stretches_;
};

CallStacks::CallStacks(Listener& listener) : impl_(std::make_unique<Impl>(listener)) {}
CallStacks::~CallStacks() = default;

void CallStacks::consume(const Batch& batch, const Span& span) { impl_->consume(batch, span); }

void CallStacks::clear() { impl_->clear(); }

}  // namespace tracepipe
