#include "ingest/input_reader.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <thread>
#include <utility>  // Before Asio 1.74, which forgets it.
#include <vector>

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>

#include "base/error.hpp"
#include "base/stop_requests.hpp"

namespace tracepipe {

namespace asio = boost::asio;
using Descriptor = asio::posix::stream_descriptor;

struct InputReader::Impl {
  static constexpr std::size_t kLeastBurst = 16384;

  asio::io_context io{1};
  Descriptor input{io};
  Descriptor stop{io};
  std::string name;
  int original_flags = 0;
  std::optional<std::uint64_t> size;
  bool awaits_writer = false;  // A FIFO reads as ended until somebody has opened its other end.
  bool is_deep_pipe = false;
  bool caught_up = false;  // With a writer that has much to write.
  bool waiting_for_input = false;
  bool waiting_for_stop = false;
  std::vector<std::uint8_t> peeked;

  std::optional<std::size_t> read(std::span<std::uint8_t> into) {
    pollfd ready{input.native_handle(), POLLIN, 0};
    if (awaits_writer && poll(&ready, 1, 0) <= 0) return std::nullopt;
    awaits_writer = false;
    // The kernel copies under the pipe's lock, so a reader that is close behind its writer would spin on it.
    // No writer fills a deep pipe in so short a time.
    if (caught_up && is_deep_pipe) std::this_thread::sleep_for(std::chrono::microseconds(100));
    boost::system::error_code error;
    const std::size_t count = input.read_some(asio::buffer(into.data(), into.size()), error);
    caught_up = count >= kLeastBurst && count < into.size();
    if (error == asio::error::would_block || error == asio::error::interrupted) return std::nullopt;
    // A connection that was reset is an input that was cut off.
    if (error && error != asio::error::eof && error != asio::error::connection_reset) {
      throw os_error("cannot read " + name, error.value());
    }
    return count;
  }

  static void watch(Descriptor& descriptor, bool& waiting) {
    if (std::exchange(waiting, true)) return;
    descriptor.async_wait(Descriptor::wait_read,
                          [&waiting](const boost::system::error_code&) { waiting = false; });
  }
};

InputReader::InputReader(const std::string& path) : impl_(std::make_unique<Impl>()) {
  const bool is_stdin = path == "-";
  impl_->name = is_stdin ? "stdin" : path;
  const int descriptor = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)
                                  : open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) throw os_error("cannot open " + impl_->name, errno, ExitStatus::bad_usage);
  impl_->input.assign(descriptor);
  impl_->stop.assign(fcntl(stop_descriptor(), F_DUPFD_CLOEXEC, 3));
  impl_->original_flags = fcntl(descriptor, F_GETFL);
  impl_->input.non_blocking(true);

  struct stat status{};
  fstat(descriptor, &status);
  if (S_ISDIR(status.st_mode)) throw os_error("cannot read " + impl_->name, EISDIR, ExitStatus::bad_usage);
  if (S_ISREG(status.st_mode)) impl_->size = status.st_size;
  if (S_ISFIFO(status.st_mode)) {
    impl_->awaits_writer = !is_stdin;
    // A deeper pipe means fewer wake-ups for both sides, and rides out our short stalls. It may be refused.
    impl_->is_deep_pipe = fcntl(descriptor, F_SETPIPE_SZ, 1 << 20) > 0;
  }
}

InputReader::~InputReader() {
  // Other processes can share stdin's flags.
  const int descriptor = impl_->input.release();
  fcntl(descriptor, F_SETFL, impl_->original_flags);
  close(descriptor);
}

std::optional<std::size_t> InputReader::read_available(std::span<std::uint8_t> into) {
  std::vector<std::uint8_t>& peeked = impl_->peeked;
  if (peeked.empty()) return impl_->read(into);
  const auto count = static_cast<std::ptrdiff_t>(std::min(peeked.size(), into.size()));
  std::copy_n(peeked.begin(), count, into.begin());
  peeked.erase(peeked.begin(), peeked.begin() + count);
  return count;
}

void InputReader::wait(Timeout timeout) {
  Impl::watch(impl_->input, impl_->waiting_for_input);
  Impl::watch(impl_->stop, impl_->waiting_for_stop);
  if (timeout) {
    impl_->io.run_one_for(*timeout);
  } else {
    impl_->io.run_one();
  }
  if (!impl_->waiting_for_stop) {
    std::uint64_t requests = 0;
    [[maybe_unused]] const auto cleared = ::read(stop_descriptor(), &requests, sizeof(requests));
  }
  impl_->io.restart();
}

Bytes InputReader::peek(std::size_t count, const std::function<void()>& on_wait) {
  std::vector<std::uint8_t>& peeked = impl_->peeked;
  while (peeked.size() < count) {
    std::vector<std::uint8_t> more(count - peeked.size());
    const auto read = impl_->read(more);
    if (read == 0 || (!read && stop_requested() != Stop::no)) break;
    if (!read && on_wait) on_wait();
    if (!read) wait(on_wait ? Timeout(std::chrono::milliseconds(250)) : std::nullopt);
    peeked.insert(peeked.end(), more.begin(), more.begin() + static_cast<std::ptrdiff_t>(read.value_or(0)));
  }
  return peeked;
}

std::optional<std::uint64_t> InputReader::size() const { return impl_->size; }

ReadAt InputReader::random_access() const {
  if (!impl_->size) return {};
  return [descriptor = impl_->input.native_handle()](std::uint64_t offset, std::span<std::uint8_t> into) {
    return std::cmp_equal(pread(descriptor, into.data(), into.size(), static_cast<off_t>(offset)),
                          into.size());
  };
}

}  // namespace tracepipe
