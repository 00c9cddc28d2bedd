#include "tools/command/terminal.hpp"

#include <langinfo.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <string_view>

namespace bulkhead::detail::command {
namespace {

// All that the signal handlers use.
termios users_mode;
bool has_users_mode = false;
volatile std::sig_atomic_t taken_over = 0;

void put(std::string_view text) noexcept {
  while (!text.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(::write(STDOUT_FILENO, text.data(), text.size()));
    if (written <= 0) return;
    text.remove_prefix(written);
  }
}

void take_over() noexcept {
  taken_over = 1;
  if (has_users_mode) {
    termios mode = users_mode;
    mode.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO);
    mode.c_cc[VMIN] = 1;
    mode.c_cc[VTIME] = 0;
    tcsetattr(STDIN_FILENO, TCSANOW, &mode);
  }
  put("\033[?1049h\033[?25l\033[?7l");  // The other screen, no cursor, no wrapping.
}

void give_back() noexcept {
  if (taken_over == 0) return;
  put("\033[m\033[?7h\033[?25h\033[?1049l");
  if (has_users_mode) tcsetattr(STDIN_FILENO, TCSANOW, &users_mode);
  taken_over = 0;
}

void set_handler(int number, void (*handler)(int)) noexcept {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  sigaction(number, &action, nullptr);
}

sigset_t only(int number) noexcept {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, number);
  return signals;
}

/// Lets the signal do what it would have done. Only a stop returns from that.
void on_end_or_stop(int number) {
  const int error = errno;
  const bool was_taken_over = taken_over != 0;
  give_back();
  set_handler(number, SIG_DFL);
  const sigset_t this_one = only(number);
  pthread_sigmask(SIG_UNBLOCK, &this_one, nullptr);
  raise(number);
  set_handler(number, on_end_or_stop);
  if (was_taken_over) take_over();
  raise(SIGWINCH);
  errno = error;
}

}  // namespace

bool has_unicode() { return std::string_view(nl_langinfo(CODESET)) == "UTF-8"; }

bool Terminal::is_present() {
  const char* kind = std::getenv("TERM");
  return isatty(STDOUT_FILENO) != 0 && kind != nullptr && std::string_view(kind) != "dumb";
}

Terminal::Terminal() : reads_keys_(tcgetattr(STDIN_FILENO, &users_mode) == 0) {
  has_users_mode = reads_keys_;
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGABRT, SIGSEGV, SIGBUS,
                           SIGFPE, SIGILL, SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU}) {
    struct sigaction was{};
    sigaction(number, nullptr, &was);
    if (was.sa_handler == SIG_DFL) set_handler(number, on_end_or_stop);
  }
  // Blocked but for the time in `ppoll`, so that no resize comes between a drawing and the wait.
  const sigset_t resize = only(SIGWINCH);
  pthread_sigmask(SIG_BLOCK, &resize, nullptr);
  set_handler(SIGWINCH, [](int) {});
  take_over();
}

Terminal::~Terminal() { give_back(); }

Screen Terminal::screen() const {
  Screen screen{.unicode = has_unicode(), .bold_headings = true};
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 && size.ws_row > 0) {
    screen.columns = size.ws_col;
    screen.rows = size.ws_row;
  }
  return screen;
}

void Terminal::show(const Lines& lines) const {
  std::string frame;
  const std::size_t rows = screen().rows;
  for (std::size_t row = 0; row < rows; ++row) {
    frame += "\033[" + std::to_string(row + 1) + "H\033[K";
    if (row < lines.size()) frame += lines[row];
  }
  put(frame);
}

Terminal::Event Terminal::wait(std::chrono::steady_clock::time_point until) const {
  sigset_t while_waiting;
  pthread_sigmask(SIG_SETMASK, nullptr, &while_waiting);
  sigdelset(&while_waiting, SIGWINCH);
  const std::chrono::nanoseconds left = until - std::chrono::steady_clock::now();
  if (left.count() <= 0) return Event::time;
  const timespec timeout{left.count() / 1'000'000'000, left.count() % 1'000'000'000};
  pollfd keys{reads_keys_ ? STDIN_FILENO : -1, POLLIN, 0};
  const int ready = ppoll(&keys, 1, &timeout, &while_waiting);
  if (ready <= 0) return ready == 0 ? Event::time : Event::redraw;
  char key = 0;
  const bool hung_up = ::read(STDIN_FILENO, &key, 1) <= 0;
  return hung_up || key == 'q' || key == 'Q' ? Event::quit : Event::redraw;
}

}  // namespace bulkhead::detail::command
