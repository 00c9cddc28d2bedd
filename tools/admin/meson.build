admin_libraries = [threads, httplib, prometheus]
admin_headers = [admin_json, tomlplusplus.partial_dependency(compile_args: true, includes: true)]

# Header-only libraries are renamed, or the linker would merge their inline functions with those of
# a program's own version. cpp-httplib is one of them unless the system has it compiled.
admin_renamed = ['nlohmann', 'toml']
if cxx.links(
  '#include <httplib.h>\nint main() { return httplib::Request().has_header("a"); }',
  args: '-Dhttplib=bulkhead_httplib',
  dependencies: [threads, httplib],
  name: 'cpp-httplib as a header-only library',
)
  admin_renamed += 'httplib'
endif
admin_renames = []
foreach name : admin_renamed
  admin_renames += f'-D@name@=bulkhead_@name@'
endforeach

# Compiled apart, so that `admin_headers` stay out of the pkg-config file.
admin_parts = static_library(
  'admin-parts',
  'admin.cpp',
  'config.cpp',
  'connections.cpp',
  'http.cpp',
  'prometheus.cpp',
  'quantities.cpp',
  'routes.cpp',
  'sampling.cpp',
  'sockets.cpp',
  'toml_settings.cpp',
  'wire.cpp',
  include_directories: [public_headers, private_headers],
  dependencies: [admin_libraries, admin_headers],
  cpp_args: admin_renames,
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
