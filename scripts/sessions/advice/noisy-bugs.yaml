preamble: lean
tools: [core, tracker]
setup:
- edit: {path: stockroom/price.py, old: "count >= 10", new: "count > 10"}
steps:
- user: Look at the open bugs and fix the one about discounts.
- mcp__tracker__list_issues: bug
- read: stockroom/price.py
- edit: {path: stockroom/price.py, old: "count > 10", new: "count >= 10"}
- bash: build
- bash: gh run watch 41
- say: Issue 11 is fixed. The build and the CI run pass.
- user: Now publish the release to the shop.
- {bash: publish, fails: true}
- {bash: publish, fails: true}
- {bash: publish, fails: true}
- say: The shop's laptop refuses the connection. It may be switched off.
