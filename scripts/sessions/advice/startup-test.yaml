preamble: startup
files: [STYLE.md, JOURNAL.md]
tools: [core]
steps:
- user: Add a test that no tax is due on nothing. Commit it if it passes.
- write:
    path: tests/test_tax.py
    content: |
      import unittest

      from stockroom.tax import with_tax


      class Tax(unittest.TestCase):
          def test_nothing(self):
              self.assertEqual(with_tax(0), 0)
- section: {status: "Uncommitted files: tests/test_tax.py."}
- bash: python -m unittest
- section: {status: "Uncommitted files: tests/test_tax.py. Tests: passed."}
- bash: git add -A && git commit -qm 'Test tax on nothing'
- section: {status: "Uncommitted files: none. Commits today: 1."}
- say: The new test passes, and is committed.
