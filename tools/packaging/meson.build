version = meson.project_version().split('.')

# The way from one installed folder to another, which stays right if the prefix is moved. Meson
# gives a folder as an absolute path only if it lies outside the prefix.
ways = {}
foreach way, ends : {'headers': ['libdir', 'includedir'], 'libraries': ['bindir', 'libdir']}
  path = get_option('prefix') / get_option(ends[1])
  if not get_option(ends[0]).startswith('/')
    path = get_option(ends[1])
    foreach step : get_option(ends[0]).split('/')
      path = '..' / path
    endforeach
  endif
  ways += {way: path}
endforeach

foreach name : ['bulkheadConfig.cmake', 'bulkheadConfigVersion.cmake']
  configure_file(
    input: name + '.in',
    output: name,
    configuration: {
      'version': meson.project_version(),
      'major': version[0],
      'includedir_from_libdir': ways['headers'],
    },
    install_dir: get_option('libdir') / 'cmake/bulkhead',
  )
endforeach

# Give these to each installed target, as `kwargs`.
installed_program = {'install': true}
installed_library = {
  'install': true,
  'version': meson.project_version(),
  # Much of the runtime is inlined into programs, so any minor release may change the ABI.
  'soversion': version[0] + '.' + version[1],
}

# Those that the tests run from the installed prefix.
installed_programs = []

prelink = [python, files('prelink.py')]
prelink_compiler = [cxx.cmd_array(), get_option('cpp_args'), '-fuse-ld=' + cxx.get_linker_id().split('.')[-1]]

is_shared = get_option('default_library') != 'static'
if is_shared
  # A program compiles its own copies of inline functions, so the libraries need export none.
  add_project_arguments('-fvisibility-inlines-hidden', language: 'cpp')
  exports = custom_target(
    output: 'exports.map',
    depfile: 'exports.d',
    command: [python, files('exports.py'), meson.project_source_root() / 'include', '@OUTPUT@', '@DEPFILE@'],
  )
  installed_program += {'install_rpath': '$ORIGIN' / ways['libraries']}
  installed_library += {
    'install_rpath': '$ORIGIN',
    'link_args': '-Wl,--version-script=' + exports.full_path(),
    'link_depends': exports,
  }
endif
