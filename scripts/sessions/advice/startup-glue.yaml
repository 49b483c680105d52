preamble: startup
files: [JOURNAL.md, PEOPLE.md, LESSONS.md]
tools: [core]
steps:
- user: Glue keeps running out. Raise its reorder level to 25.
- bash: grep GLUE data/products.csv
- edit: {path: data/products.csv, old: "480,14,15", new: "480,14,25"}
- section: {status: "Uncommitted files: data/products.csv."}
- bash: python -m unittest
- section: {status: "Uncommitted files: data/products.csv. Tests: passed."}
- say: Glue is now reordered at 25, and the tests pass.
- user: What does ten of it cost?
- bash: python -m stockroom quote GLUE 10
- say: That is the price of ten, with the discount and tax.
