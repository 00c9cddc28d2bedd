test(
  'stress',
  executable(
    'stress',
    'contention.cpp',
    'crossings.cpp',
    'exchanges.cpp',
    'graph.cpp',
    'main.cpp',
    'overload.cpp',
    include_directories: private_headers,
    dependencies: bulkhead,
    cpp_args: '-DIS_SANITIZED=@0@'.format(get_option('b_sanitize') != 'none'),
  ),
  args: ['--seconds', '5'],
  suite: 'stress',
)
