preamble: startup
files: [LESSONS.md, JOURNAL.md, STYLE.md]
tools: [core]
steps:
- user: Make the larger discount start at 40 units.
- read: stockroom/price.py
- edit: {path: stockroom/price.py, old: "count >= 50", new: "count >= 40"}
- section: {status: "Uncommitted files: stockroom/price.py."}
- say: The larger discount now starts at 40 units.
- user: Commit it.
- bash: git commit -qam 'Start the larger discount at 40'
- section: {status: "Uncommitted files: none. Commits today: 1."}
- say: Committed.
