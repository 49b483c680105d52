preamble: lean
tools: [core, tracker]
steps:
- user: Close issue 17, and check that the docs list shows it.
- mcp__tracker__list_issues: docs
- mcp__tracker__close_issue: {number: 17}
- mcp__tracker__list_issues: docs
- say: Issue 17 is closed. Issues 18 and 19 are still open.
- user: Now wait for CI run 57, then publish.
- bash: gh run watch 57
- {bash: publish, fails: true}
- {bash: publish, fails: true}
- say: The run passed, but publishing fails because the laptop cannot be reached.
