# It has no pkg-config file.
http_parser = cxx.find_library('http_parser', has_headers: 'http_parser.h', required: false)
if not (http_parser.found() and cli11.found() and bulkhead_admin.found())
  warning(
    'bulkhead-backend is left out: it needs http-parser (apt install libhttp-parser-dev),',
    'CLI11 and the admin library.',
  )
  subdir_done()
endif

backend = executable(
  'bulkhead-backend',
  'downstream.cpp',
  'http.cpp',
  'log.cpp',
  'main.cpp',
  'model.cpp',
  'recommender.cpp',
  'routes.cpp',
  'server.cpp',
  dependencies: [bulkhead_admin, http_parser, cli11, nlohmann_json],
  kwargs: installed_program,
)
installed_programs += backend
if not meson.is_cross_build()
  test('backend', find_program('check'), args: [backend, bulkhead_command], suite: 'examples', timeout: 120)
endif
