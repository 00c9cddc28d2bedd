# Whole programs, a folder each.
