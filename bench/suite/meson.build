# Every peer is optional: a row whose peer is missing says so in the summary.
peers = []
peer_flags = []
foreach package, flag : {'tbb': 'TBB', 'libuv': 'LIBUV'}
  peer = dependency(package, include_type: 'system', required: false)
  if peer.found()
    peers += peer
    peer_flags += '-DSUITE_HAS_' + flag
  endif
endforeach
# Meson's own search for OpenMP does not know the versions that recent compilers announce.
if cxx.links('#include <omp.h>\nint main() { return omp_get_max_threads(); }', args: '-fopenmp', name: 'OpenMP')
  peers += declare_dependency(compile_args: '-fopenmp', link_args: '-fopenmp')
endif
if cxx.has_header('asio/io_context.hpp')
  peer_flags += '-DSUITE_HAS_ASIO'
endif
if not is_disabler(bulkhead_tls)
  peers += [bulkhead_tls, openssl]
  peer_flags += '-DSUITE_HAS_TLS'
endif
# Task groups came with Taskflow 4.
if cxx.has_header('taskflow/core/task_group.hpp', prefix: '#include <taskflow/taskflow.hpp>')
  peer_flags += '-DSUITE_HAS_TASKFLOW'
endif

# For the row that times the compiler.
peer_flags += '-DSUITE_COMPILER="@0@"'.format(' '.join(cxx.cmd_array()))
peer_flags += '-DSUITE_HEADERS="@0@"'.format(meson.project_source_root() / 'include')

bulkhead_suite = executable(
  'bulkhead-suite',
  'bulkhead_server.cpp',
  'checksum.cpp',
  'coordination.cpp',
  'coordination_peers.cpp',
  'costs.cpp',
  'data_parallel.cpp',
  'datagrams.cpp',
  'fork_join.cpp',
  'gzip.cpp',
  'headers.cpp',
  'inputs.cpp',
  'isolation.cpp',
  'loops.cpp',
  'main.cpp',
  'overload.cpp',
  'peer_servers.cpp',
  'pipes.cpp',
  'profiles.cpp',
  'reads.cpp',
  'scaling.cpp',
  'score.cpp',
  'service.cpp',
  'sockets.cpp',
  'submission.cpp',
  'suite.cpp',
  'system.cpp',
  'wrk.cpp',
  cpp_args: peer_flags,
  include_directories: private_headers,
  dependencies: [bulkhead, bulkhead_bench, cli11, nlohmann_json, liburing, peers],
)

test('suite', bulkhead_suite, args: '--smoke', suite: 'bench', timeout: 120)
