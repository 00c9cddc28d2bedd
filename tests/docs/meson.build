test('docs-code', python, args: files('check_code.py'), env: consumer, suite: 'docs')
test('docs-links', python, args: files('check_links.py'), suite: 'docs')
