core_sources += files(
  'blocked_thread.cpp',
  'blocked_waiters.cpp',
  'combination.cpp',
  'completion.cpp',
  'continuation.cpp',
  'default_pool.cpp',
  'job.cpp',
  'job_pool.cpp',
  'outcome_wait.cpp',
  'promise.cpp',
  'ready_callback.cpp',
  'unstarted_job.cpp',
)
