core_sources += files(
  'buffers.cpp',
  'directory.cpp',
  'file.cpp',
  'io_core.cpp',
  'reactor.cpp',
  'reactor_steps.cpp',
  'readiness.cpp',
  'ring.cpp',
  'steps.cpp',
)
