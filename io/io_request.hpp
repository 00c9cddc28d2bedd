#pragma once

#include <cstddef>
#include <cstdint>

namespace bulkhead::detail {

class Descriptor;

enum class IoCode : unsigned char {
  open,
  close,
  read,
  write,
  read_some,
  write_all,
  stat,
  sync,
  rename,
  remove,
  make_directory,
  // The ring has nothing for these two.
  resize,
  list,
  // On a `SocketCore`.
  listen,
  accept,
  connect,
  receive,
  send,
  send_vectored,
};

/// What is asked of the kernel. All that it points to belongs to the caller.
struct IoRequest {
  IoCode code;
  int fd = -1;
  const char* path = nullptr;  ///< Of `fd`, if there is one: then it serves only in messages.
  void* data = nullptr;        ///< The buffer, the result, or the new path of a `rename`.
  std::size_t size = 0;
  std::uint64_t offset = 0;
  int flags = 0;
  unsigned mode = 0;
  unsigned alignment = 1;  ///< More under O_DIRECT.
  int error = 0;           ///< If set from the start, the request fails without being made.
  Descriptor* descriptor = nullptr;  ///< The owner of `fd`, if that is the library.
};

}  // namespace bulkhead::detail
