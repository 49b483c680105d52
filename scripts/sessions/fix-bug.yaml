preamble: lean
tools: [core]
setup:
- edit: {path: stockroom/price.py, old: "count >= 10", new: "count > 10"}
- edit: {path: stockroom/price.py, old: "count >= 50", new: "count > 50"}
steps:
- user: A customer bought exactly 10 boxes of nails and got no discount. It should be 5% off. Run the tests, then fix it.
- bash: python -m unittest
  fails: true
- read: tests/test_price.py
- read: stockroom/price.py
- edit: {path: stockroom/price.py, old: "count > 10", new: "count >= 10"}
- bash: python -m unittest -v
- say: Fixed. The discount now starts at 10 units, and the tests pass.
- user: What does docs/rules.md say about larger orders?
- read: docs/rules.md
- say: A line of 50 or more units is 12% off. The code has `count > 50`, so exactly 50 units get only 5%.
- user: Then change that check in stockroom/price.py too.
- edit: {path: stockroom/price.py, old: "count > 50", new: "count >= 50"}
- say: Done. The larger discount now starts at 50 units, as the rules say.
- user: Create a new file NOTES.md that says "Discounts start at 10 and 50."
- write: {path: NOTES.md, content: "Discounts start at 10 and 50.\n"}
- say: I created NOTES.md with that line.
- user: Show me the git diff.
- bash: git diff
- say: Two lines changed in stockroom/price.py, both from `>` to `>=`. NOTES.md is new, so the diff leaves it out.
- user: Good. Commit everything.
- bash: git add -A && git commit -m 'Fix discounts'
- say: Committed the fix and the note.
