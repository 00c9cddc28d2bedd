// Usage: host GUEST [OWNER]
// Loads many copies of a plug-in, as Python loads extensions, and has each use one pool. That is
// the host's own if it was linked with owner.cpp. Otherwise the host has no Bulkhead, and loads
// OWNER.

#include <dlfcn.h>

#include <filesystem>
#include <iostream>
#include <stdexcept>
#include <string>

#include "interface.hpp"

namespace {

template <class Interface>
class Plugin {
 public:
  Plugin(const std::filesystem::path& path, const char* entry)
      : handle_(dlopen(std::filesystem::absolute(path).c_str(), RTLD_LAZY | RTLD_LOCAL)) {
    void* function = handle_ != nullptr ? dlsym(handle_, entry) : nullptr;
    if (function == nullptr) throw std::runtime_error(dlerror());
    interface_ = reinterpret_cast<const Interface* (*)()>(function)();
  }
  Plugin(const Plugin&) = delete;
  Plugin& operator=(const Plugin&) = delete;
  ~Plugin() { dlclose(handle_); }

  const Interface& operator*() const noexcept { return *interface_; }

 private:
  void* handle_;
  const Interface* interface_;
};

/// Null if the address is in no loaded module.
void* module_of(const void* address) {
  Dl_info info{};
  return dladdr(address, &info) != 0 ? info.dli_fbase : nullptr;
}

void check_guest(const Owner& owner, const std::filesystem::path& path) {
  const Guest* guest = nullptr;
  {
    const Plugin<Guest> plugin(path, "plugin_guest");
    guest = &*plugin;
    owner.run_as_job(guest->check_in_job);
    guest->check_on_pool(owner.pool());
    guest->check_on_own_runtime();
    guest->check_thread_locals();
    if (module_of(guest->library_code()) == module_of(guest)) {
      throw std::runtime_error("a later plug-in runs its own copy of the library");
    }
  }
  if (module_of(guest) == nullptr) throw std::runtime_error("dlclose took code that jobs may need");
}

void check_guests(const Owner& owner, const std::filesystem::path& original) {
  owner.start();
  for (int number = 0; number < 40; ++number) {
    // The loader takes one file for one plug-in, whatever its name.
    const std::filesystem::path copy = original.string() + "." + std::to_string(number);
    std::filesystem::copy_file(original, copy);
    check_guest(owner, copy);
    std::filesystem::remove(copy);
  }
  owner.stop();
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != (plugin_owner != nullptr ? 2 : 3)) throw std::runtime_error("wrong arguments");
  if (plugin_owner != nullptr) {
    check_guests(*plugin_owner(), arguments[1]);
  } else {
    check_guests(*Plugin<Owner>(arguments[2], "plugin_owner"), arguments[1]);
  }
} catch (const std::exception& error) {
  std::cerr << "FAILED: " << error.what() << '\n';
  return 1;
}
