stencil = executable('stencil', 'main.cpp', dependencies: [bulkhead, cli11])
test('stencil', stencil, args: ['--cells', '300000', '--passes', '10'], suite: 'examples')
