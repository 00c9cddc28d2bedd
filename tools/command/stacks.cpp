#include "tools/command/stacks.hpp"

#include <elfutils/libdwfl.h>
#include <llvm/Demangle/Demangle.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <memory>
#include <thread>

#include "runtime/base/small_file.hpp"
#include "runtime/base/text.hpp"
#include "tools/command/failure.hpp"

namespace bulkhead::detail::command {
namespace {

constexpr std::size_t most_frames = 128;
constexpr std::chrono::seconds time_to_stop{3};

struct Unwinding {
  std::vector<Dwarf_Addr> addresses;
  int error = 0;
};

int note_frame(Dwfl_Frame* frame, void* argument) {
  auto& addresses = static_cast<Unwinding*>(argument)->addresses;
  Dwarf_Addr address = 0;
  bool is_exact = false;
  if (!dwfl_frame_pc(frame, &address, &is_exact)) return DWARF_CB_ABORT;
  addresses.push_back(is_exact ? address : address - 1);  // A return address is past the call.
  return addresses.size() < most_frames ? DWARF_CB_OK : DWARF_CB_ABORT;
}

/// libdwfl would attach with a SIGSTOP, which stays if the tracer dies. A seized thread has no such
/// signal, and goes on as soon as the thread that traces it ends, however that comes about.
void unwind_as_tracer(Dwfl* session, pid_t thread, Unwinding& result) {
  if (ptrace(PTRACE_SEIZE, thread, nullptr, nullptr) != 0 ||
      ptrace(PTRACE_INTERRUPT, thread, nullptr, nullptr) != 0) {
    result.error = errno;
    return;
  }
  int status = 0;
  const auto deadline = std::chrono::steady_clock::now() + time_to_stop;
  while (waitpid(thread, &status, __WALL | WNOHANG) != thread) {
    if (std::chrono::steady_clock::now() > deadline) {
      result.error = ETIMEDOUT;
      return;
    }
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  if (!WIFSTOPPED(status)) {
    result.error = ESRCH;
    return;
  }
  dwfl_getthread_frames(session, thread, note_frame, &result);
  // If it stopped to take a signal of its own, it must still get that.
  const long pending = status >> 16 == 0 ? WSTOPSIG(status) : 0;
  ptrace(PTRACE_DETACH, thread, nullptr, pending);
}

Unwinding unwind(Dwfl* session, pid_t thread) {
  Unwinding result;
  result.addresses.reserve(most_frames);  // So that nothing throws through libdwfl.
  // Ctrl-Z here would hold the other process too.
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread([&] { unwind_as_tracer(session, thread, result); }).join();
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return result;
}

Frame frame_at(Dwfl* session, Dwarf_Addr address) {
  Frame frame;
  frame.address = address;
  Dwfl_Module* module = dwfl_addrmodule(session, address);
  if (module == nullptr) return frame;
  if (const char* path =
          dwfl_module_info(module, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr)) {
    frame.module = printable(std::filesystem::path(path).filename().string());
  }
  if (const char* symbol = dwfl_module_addrname(module, address)) {
    frame.function = printable(llvm::demangle(symbol));
  }
  if (Dwfl_Line* line = dwfl_module_getsrc(module, address)) {
    int number = 0;
    if (const char* file = dwfl_lineinfo(line, nullptr, &number, nullptr, nullptr, nullptr)) {
      frame.source = printable(file) + ':' + std::to_string(number);
    }
  }
  return frame;
}

[[noreturn]] void refuse_stacks(pid_t process, int error) {
  std::string why = error > 0 ? std::strerror(error) : dwfl_errmsg(-1);
  if (error == EPERM || error == EACCES) {
    why +=
        ". This needs ptrace, which a debugger that is attached, a container or Yama (sysctl "
        "kernel.yama.ptrace_scope) may deny. Try as root: bulkhead dump --stacks " +
        std::to_string(process);
  }
  throw Failure(Exit::system,
                "cannot read the stacks of process " + std::to_string(process) + ": " + why);
}

}  // namespace

std::vector<Stack> native_stacks(pid_t process) {
  if (process == 0) {
    throw Failure(Exit::system, "the process is in another pid namespace: run --stacks there");
  }
  unsetenv("DEBUGINFOD_URLS");  // Or libdwfl might start a download while a thread is stopped.
  Dwfl_Callbacks callbacks{};
  callbacks.find_elf = dwfl_linux_proc_find_elf;
  callbacks.find_debuginfo = dwfl_standard_find_debuginfo;
  const std::unique_ptr<Dwfl, void (*)(Dwfl*)> owned(dwfl_begin(&callbacks), dwfl_end);
  Dwfl* const session = owned.get();
  int error = session != nullptr ? dwfl_linux_proc_report(session, process) : -1;
  if (error == 0) error = dwfl_report_end(session, nullptr, nullptr);
  if (error == 0) error = dwfl_linux_proc_attach(session, process, /*assume_ptrace_stopped=*/true);
  if (error != 0) refuse_stacks(process, error);

  std::vector<Stack> stacks;
  for (const auto& task :
       std::filesystem::directory_iterator("/proc/" + std::to_string(process) + "/task")) {
    Stack stack;
    stack.thread = std::stoi(task.path().filename());
    const std::string name = read_small_file(task.path() / "comm");
    if (name.empty() || name.starts_with("iou-")) continue;  // Ended, or the kernel's own.
    stack.name = printable(name.substr(0, name.size() - 1));
    const Unwinding unwound = unwind(session, stack.thread);
    // A thread that is ending gives EPERM too, but the first one is the main thread.
    if (unwound.error == EPERM && stacks.empty()) refuse_stacks(process, EPERM);
    if (unwound.error == ESRCH) continue;
    for (const Dwarf_Addr address : unwound.addresses) {
      stack.frames.push_back(frame_at(session, address));
    }
    if (stack.frames.empty()) {
      stack.problem = unwound.error == ETIMEDOUT ? "it did not stop; it may be waiting for a disk"
                      : unwound.error != 0       ? std::strerror(unwound.error)
                                                 : "its stack cannot be unwound";
    }
    stacks.push_back(std::move(stack));
  }
  return stacks;
}

}  // namespace bulkhead::detail::command
