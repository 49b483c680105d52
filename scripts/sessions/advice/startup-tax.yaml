preamble: startup
files: [LESSONS.md, PEOPLE.md]
tools: [core]
steps:
- user: The accountant asks how we round tax. Write the answer in TAX.md.
- read: stockroom/tax.py
- write: {path: TAX.md, content: "Tax is rounded to a whole cent.\n"}
- section: {status: "Uncommitted files: TAX.md."}
- say: TAX.md now says that tax is rounded to a whole cent.
- user: Good. Put that in a commit.
- bash: git add -A && git commit -qm 'Explain the rounding of tax'
- section: {status: "Uncommitted files: none. Commits today: 1."}
- say: Committed.
