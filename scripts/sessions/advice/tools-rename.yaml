preamble: shop
tools: [core, search, shop]
steps:
- user: Search the code for every use of reorder_at.
- grep: reorder_at
- say: The product list sets it. The report and the simulation use it.
- user: Read the file docs/rules.md.
- read: docs/rules.md
- say: It gives the rules for prices, tax and stock.
- user: Now run the unit tests.
- run_tests: {}
- say: All the tests pass.
- user: Is there enough glue?
- stock_level: GLUE
- say: There are 14, just under the reorder level of 15.
