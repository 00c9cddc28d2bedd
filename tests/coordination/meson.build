test(
  'coordination',
  executable(
    'coordination-test',
    'after_stop_test.cpp',
    'channel_items_test.cpp',
    'depth_test.cpp',
    'groups_test.cpp',
    'guards_test.cpp',
    'hand_over_test.cpp',
    'sharing_test.cpp',
    'spawning_test.cpp',
    'turns_test.cpp',
    dependencies: [bulkhead, test_support],
  ),
  suite: 'coordination',
)
