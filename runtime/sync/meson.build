core_sources += files(
  'channel.cpp',
  'semaphore.cpp',
  'task_group.cpp',
)
