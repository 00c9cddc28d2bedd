core_sources += files(
  'census.cpp',
  'compute_plan.cpp',
  'machine.cpp',
  'node_memory.cpp',
  'pages.cpp',
  'placer.cpp',
  'plan.cpp',
  'plan_text.cpp',
  'quota.cpp',
  'starter.cpp',
  'thread.cpp',
  'thread_name.cpp',
)
