test(
  'scheduler',
  executable(
    'scheduler-test',
    'alignment_test.cpp',
    'deque_test.cpp',
    'fairness_test.cpp',
    'inject_queue_test.cpp',
    'join_test.cpp',
    'liveness_test.cpp',
    'loops_test.cpp',
    'map_ordered_test.cpp',
    'memory_test.cpp',
    'task_test.cpp',
    'thread_end_test.cpp',
    dependencies: [bulkhead_internals, test_support],
  ),
  suite: 'scheduler',
)
