core_sources += files('crew.cpp', 'frame_arenas.cpp', 'frame_pool.cpp', 'futex.cpp', 'roster.cpp', 'scheduler.cpp', 'search.cpp', 'worker.cpp')
