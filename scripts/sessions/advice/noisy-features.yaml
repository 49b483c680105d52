preamble: lean
tools: [core, tracker]
steps:
- user: Who is assigned to issues 14, 15 and 16?
- mcp__tracker__get_issue: {number: 14}
- mcp__tracker__get_issue: {number: 15}
- mcp__tracker__get_issue: {number: 16}
- say: Issue 14 is with abara, 15 with greco and 16 with hale.
- user: Next, make the default simulation 28 days long.
- read: stockroom/__main__.py
- edit: {path: stockroom/__main__.py, old: "default=30", new: "default=28"}
- read: stockroom/__main__.py
- bash: build
- say: The default is now 28 days, and it builds.
