core_sources += files(
  'compute_plan.cpp',
  'cpu_spread.cpp',
  'machine.cpp',
  'node_memory.cpp',
  'pages.cpp',
  'plan.cpp',
  'plan_text.cpp',
  'quota.cpp',
)
