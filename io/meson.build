core_sources += files(
  'address.cpp',
  'buffers.cpp',
  'directory.cpp',
  'file.cpp',
  'io_core.cpp',
  'reactor.cpp',
  'reactor_steps.cpp',
  'readiness.cpp',
  'ring.cpp',
  'socket.cpp',
  'socket_steps.cpp',
  'steps.cpp',
)
