#include <fmt/core.h>
#include <sys/stat.h>

#include "base/byte_cursor.hpp"
#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/output_file.hpp"
#include "store/tpz/frame.hpp"
#include "store/tpz/frame_output.hpp"

namespace tracepipe::tpz {
namespace {

class FileOutput : public FrameOutput {
 public:
  explicit FileOutput(std::string path) : path_(std::move(path)) {}

  std::uint32_t start_stream() override {
    if (!file_) {
      file_.emplace(path_);
      mark_file();
    }
    return streams_++;
  }

  bool write(Bytes frame, bool /*opens_chapter*/) override {
    file_->write(as_text(frame));
    file_->flush();
    return true;
  }

  void sync() override { file_->sync(); }

  void close() override {
    file_->write(as_text(encode({.kind = FrameKind::end_of_file})));
    file_->sync();
    file_->close();
    const bool deleted = was_deleted();
    mark_ = Descriptor();
    if (deleted)
      throw Error(ExitStatus::system_failed,
                  path_ + " was deleted while it was written, so its samples are lost");
  }

  [[nodiscard]] bool reader_gone() const override { return file_ && file_->reader_gone(); }
  void describe(Status& status) const override {
    if (file_) status.counters.stored_bytes += file_->bytes_written();
    if (was_deleted()) {
      status.warnings.push_back(fmt::format(
          "{} has been deleted or replaced; until tracepipe ends, it can be copied from /proc/{}/fd/{}",
          path_, getpid(), mark_.get()));
    }
  }

 private:
  [[nodiscard]] bool was_deleted() const {
    struct stat about{};
    return had_name_ && mark_ && ::fstat(mark_.get(), &about) == 0 && about.st_nlink == 0;
  }

  void mark_file() {
    const char* path = path_ == "-" ? "/proc/self/fd/1" : path_.c_str();
    struct stat about{};
    if (::stat(path, &about) != 0 || !S_ISREG(about.st_mode)) return;
    mark_ = Descriptor(::open(path, O_RDONLY | O_CLOEXEC));
    had_name_ = about.st_nlink != 0;
    mark_.mark_as_being_written();
  }

  std::string path_;
  std::optional<OutputFile> file_;
  Descriptor mark_;
  bool had_name_ = false;
  std::uint32_t streams_ = 0;
};

}  // namespace

std::unique_ptr<FrameOutput> make_file_output(std::string path) {
  return std::make_unique<FileOutput>(std::move(path));
}

}  // namespace tracepipe::tpz
