core_sources += files(
  'channel.cpp',
  'child_permits.cpp',
  'event.cpp',
  'group_mark.cpp',
  'semaphore.cpp',
  'task_group.cpp',
)
