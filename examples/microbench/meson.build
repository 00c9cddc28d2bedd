microbench = executable('microbench', 'main.cpp', dependencies: bulkhead_bench)
test('microbench', microbench, args: '--smoke', suite: 'examples')
