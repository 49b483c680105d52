preamble: lean
tools: [core, tracker]
steps:
- user: How urgent are issues 12 and 13? Check whether 13 is still true of the code.
- mcp__tracker__get_issue: {number: 12}
- mcp__tracker__get_issue: {number: 13}
- read: stockroom/orders.py
- say: Issue 12 has low priority and 13 high. Cancelling already releases the stock, so 13 no longer holds.
- user: Next, build it and watch CI run 63.
- bash: build
- bash: gh run watch 63
- say: The build has one warning, about a licence file. Run 63 passed.
