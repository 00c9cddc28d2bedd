core_sources += files('combination.cpp', 'completion.cpp', 'in_place.cpp', 'promise.cpp', 'step.cpp')
