#include "live/top/top_viewer.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <climits>
#include <exception>

#include "base/error.hpp"
#include "base/quiet_thread.hpp"
#include "live/model/mailbox.hpp"
#include "live/top/terminal.hpp"
#include "live/top/top_view.hpp"

namespace tracepipe {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto kTick = 100ms;
constexpr auto kScreenPause = 450ms;  // Between two states of the table: faster is unreadable.
constexpr auto kPlainPause = 950ms;
constexpr auto kRepaintPause = 3s;
// perf may be a sudo that has yet to ask for its password, and then the keys are not ours.
constexpr auto kWaitForPerf = 2s;

// Wakes a thread. Rings that come before it wakes count as one.
class Bell {
 public:
  Bell() : file_(eventfd(0, EFD_CLOEXEC)) {
    if (file_ < 0) throw os_error("cannot make an eventfd", errno);
  }
  Bell(const Bell&) = delete;
  Bell& operator=(const Bell&) = delete;
  ~Bell() { close(file_); }

  void ring() const { eventfd_write(file_, 1); }
  void wait() const {
    eventfd_t rings = 0;
    eventfd_read(file_, &rings);
  }

 private:
  int file_;
};

class TopViewer final : public Viewer {
 public:
  explicit TopViewer(TopSettings settings)
      : settings_(std::move(settings)),
        view_(settings_.first_table, settings_.sources),
        thread_(start_quiet_thread([this] { run(); })) {}

  ~TopViewer() override {
    stopping_ = true;
    bell_.ring();
    if (thread_.joinable()) thread_.join();
  }

  [[nodiscard]] bool ready() const override { return mailbox_.has_room(); }
  [[nodiscard]] bool closed() const override { return reader_gone_; }

  void show(Update update) override {
    const bool last = update.last;
    mailbox_.post(std::move(update));
    bell_.ring();
    if (!last) return;
    thread_.join();
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  void run() {
    try {
      settings_.plain ? run_plain() : run_on_terminal();
    } catch (...) {
      failure_ = std::current_exception();
      settings_.quit();
    }
  }

  // False if there was nothing new.
  bool take_updates() {
    bool any = false;
    while (const auto update = mailbox_.take()) {
      view_.add(*update);
      any = true;
      has_input_ = update->status.counters.input_bytes != 0 || !update->profile->rows.empty() || has_input_;
      has_new_samples_ = !update->profile->rows.empty() || has_new_samples_;
      ended_ = update->last;
    }
    return any;
  }

  void run_on_terminal() {
    const Instant start = Clock::now();
    while (!has_input_ && !ended_ &&
           (Clock::now() - start < kWaitForPerf || Terminal::is_asking_for_password())) {
      bell_.wait();
      if (stopping_) return;
      take_updates();
    }
    if (!interact()) settings_.quit();
  }

  // False if the user quit.
  bool interact() {
    Terminal terminal;
    ScreenSize drawn{0, 0};
    Instant updated;
    Instant repainted = Clock::now();
    for (bool changed = true; !stopping_ && !(ended_ && settings_.interrupted());) {
      const Instant now = Clock::now();
      if (now - updated >= kScreenPause && take_updates()) {
        updated = now;
        changed = true;
      }
      // Once more after the end, for perf's last words; then the user can select text in peace.
      if (now - repainted >= kRepaintPause && !(ended_ && repainted > updated + kScreenPause)) {
        terminal.distrust_screen();
        repainted = now;
        changed = true;
      }
      if (const ScreenSize size = terminal.size(); changed || size != drawn) {
        terminal.draw(view_.render(size));
        drawn = size;
      }
      const std::optional<Key> key = terminal.read_key(kTick);
      if (terminal.hung_up() || (key && !view_.press(*key))) return false;
      changed = key.has_value();
    }
    return true;
  }

  void run_plain() {
    Instant printed;
    bool told_of_silence = false;
    while (!ended_ && !reader_gone_) {
      bell_.wait();
      if (stopping_) return;
      take_updates();
      const bool silence_is_news = view_.vitals().why_silent() && !told_of_silence;
      if (!ended_ && (Clock::now() - printed < kPlainPause || !(has_new_samples_ || silence_is_news)))
        continue;
      told_of_silence = !std::exchange(has_new_samples_, false);
      printed = Clock::now();
      print(view_.to_text(settings_.plain_rows));
    }
  }

  // Writes only what stdout takes without blocking, so that a stuck reader cannot hold up a signal.
  void print(std::string_view text) {
    while (!text.empty() && !reader_gone_) {
      pollfd out{.fd = STDOUT_FILENO, .events = POLLOUT};
      if (poll(&out, 1, std::chrono::milliseconds(1s).count()) <= 0) {
        if (stopping_ || settings_.interrupted()) return;
        continue;
      }
      const ssize_t written = write(STDOUT_FILENO, text.data(), std::min<std::size_t>(text.size(), PIPE_BUF));
      if (written >= 0) {
        text.remove_prefix(static_cast<std::size_t>(written));
      } else if (errno == EPIPE) {
        reader_gone_ = true;
      } else if (errno != EINTR && errno != EAGAIN) {
        throw os_error("cannot write to stdout", errno);
      }
    }
  }

  TopSettings settings_;
  Mailbox mailbox_;
  Bell bell_;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> reader_gone_ = false;

  // The thread's own.
  TopView view_;
  bool has_input_ = false;
  bool has_new_samples_ = false;
  bool ended_ = false;
  std::exception_ptr failure_;

  std::thread thread_;
};

}  // namespace

std::unique_ptr<Viewer> start_top(TopSettings settings) {
  return std::make_unique<TopViewer>(std::move(settings));
}

}  // namespace tracepipe
