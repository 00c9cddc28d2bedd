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
  write_vectored,
  read_some,
  write_all,
  stat,
  sync,
  rename,
  remove,
  make_directory,
  // The ring gets none of these three.
  resize,
  list,
  wait,  ///< `flags` are epoll's events: first those that are awaited, then those that came.
  // On a `SocketCore`.
  listen,  ///< `flags` is the backlog, or -1 only to bind.
  accept,
  connect,
  receive,
  send,
  send_vectored,
  send_file,  ///< `flags` is the file's descriptor.
  receive_datagram,
  send_datagram,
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
