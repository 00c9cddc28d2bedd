core_sources += files('dump.cpp', 'kernel_view.cpp', 'watchdog.cpp')
