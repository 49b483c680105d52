preamble: shop
tools: [core, search, shop]
steps:
- user: Search the stockroom folder for every line about cents.
- grep: {pattern: cents, path: stockroom}
- say: Prices, tax, the report and the simulation all work in cents.
- user: Create a file NOTES.md that says "Money is whole cents."
- write: {path: NOTES.md, content: "Money is whole cents.\n"}
- say: I created NOTES.md.
- user: Commit it.
- git_commit: Add a note on money
- say: The note is committed.
- user: Now what happened in this project lately?
- git_log: {}
- say: The note on money, and before it release 0.3.0.
