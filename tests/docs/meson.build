test('docs-code', python, args: files('check_code.py'), env: consumer, suite: 'docs')
