subdir('topology')
