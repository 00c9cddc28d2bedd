test('docs-code', python, args: files('check_code.py'), env: consumer, suite: 'docs')
test('docs-links', python, args: files('check_links.py'), suite: 'docs')

test(
  'docs-readme',
  python,
  args: [
    files('check_readme.py'),
    executable(
      'readme-example',
      configure_file(
        input: meson.project_source_root() / 'README.md',
        output: 'readme_example.cpp',
        command: [python, '-B', files('extract_code.py'), '@INPUT@', 'bulkhead/bulkhead.hpp'],
        capture: true,
      ),
      dependencies: bulkhead,
    ),
  ],
  suite: 'docs',
)
