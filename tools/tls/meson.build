bulkhead_tls = disabler()
openssl = dependency('openssl', version: '>=3.0', include_type: 'system', required: get_option('tls'))
if not openssl.found()
  subdir_done()
endif

libbulkhead_tls = library(
  'bulkhead-tls',
  'context.cpp',
  'engine.cpp',
  'session.cpp',
  'stream.cpp',
  include_directories: [public_headers, private_headers],
  link_with: libbulkhead,
  dependencies: [threads, openssl],
  kwargs: installed_library,
)
bulkhead_tls = declare_dependency(link_with: libbulkhead_tls, dependencies: bulkhead)
meson.override_dependency('bulkhead-tls', bulkhead_tls)
pkgconfig.generate(libbulkhead_tls, description: 'TLS for Bulkhead, on OpenSSL', libraries: libbulkhead)
