admin_libraries = [threads, tomlplusplus, httplib, prometheus]

# Compiled apart, so that the header-only nlohmann-json stays out of the pkg-config file.
admin_parts = static_library(
  'admin-parts',
  'admin.cpp',
  'config.cpp',
  'http.cpp',
  'prometheus.cpp',
  'quantities.cpp',
  'routes.cpp',
  'sockets.cpp',
  'toml_settings.cpp',
  'wire.cpp',
  include_directories: [public_headers, private_headers],
  dependencies: [admin_libraries, admin_json],
  pic: true,
)
libbulkhead_admin = library(
  'bulkhead-admin',
  objects: admin_parts.extract_all_objects(recursive: false),
  link_with: libbulkhead,
  dependencies: admin_libraries,
  kwargs: installed_library,
)
bulkhead_admin = declare_dependency(link_with: libbulkhead_admin, dependencies: bulkhead)
meson.override_dependency('bulkhead-admin', bulkhead_admin)
pkgconfig.generate(
  libbulkhead_admin,
  description: 'Config files, Prometheus metrics and an admin endpoint for Bulkhead',
  libraries: libbulkhead,
)

# For the command and the tests, which call what the shared library does not export.
admin_internals = declare_dependency(
  link_with: admin_parts,
  include_directories: private_headers,
  dependencies: [bulkhead, admin_libraries],
)

install_data('alerts.yml', install_dir: get_option('datadir') / 'bulkhead')
