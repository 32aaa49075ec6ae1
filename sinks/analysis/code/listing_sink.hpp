#pragma once

#include "base/output_file.hpp"
#include "sinks/analysis/code/annotation.hpp"
#include "sinks/analysis/profile_shards.hpp"
#include "sinks/analysis/table_sink.hpp"

namespace tracepipe {

// Counts by kListingGrouping, and writes a file of it once the input has ended.
class ListingSink : public TableSink {
 public:
  explicit ListingSink(std::string path) : path_(std::move(path)) {}

  void begin(const Recording& recording) final {
    if (!file_) file_.emplace(path_);
    architecture_ = recording.architecture;
    host_ = recording.host;
    counts_.begin(recording.host);
    TableSink::begin(recording);
  }
  [[nodiscard]] ShardMaker shard_maker() final { return shards_.maker(host_, tracker); }

  void consume(const Batch& batch, const Span& span) final {
    TableSink::consume(batch, span);
    counts_.consume(batch, span);
  }

  void finish(const Status& status) final {
    const Profile profile = shards_.take(counts_.take());
    file_->write(contents(profile, tracker.header(status.counters)));
    file_->close();
  }

 protected:
  [[nodiscard]] virtual std::string contents(const Profile& profile, const TableHeader& header) = 0;

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] const std::string& architecture() const { return architecture_; }

 private:
  std::string path_;
  std::optional<OutputFile> file_;
  std::string architecture_;
  Aggregator counts_{kListingGrouping};
  ProfileShards shards_{kListingGrouping, {}};
  std::string host_;
};

}  // namespace tracepipe
