core_sources += files(
  'circuit_breaker.cpp',
  'rate_limiter.cpp',
  'retry.cpp',
)
