core_sources += files('combination.cpp', 'completion.cpp', 'promise.cpp', 'step.cpp')
