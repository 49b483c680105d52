preamble: shop
tools: [core, search, shop]
steps:
- user: Search the web for how to quote commas in a CSV export.
- web_search: csv quoting commas export table
- say: A field with a comma goes in double quotes.
- user: Does our loader cope? It is in stockroom/products.py.
- read: stockroom/products.py
- say: Yes. It uses the csv module, which handles quoted fields.
- user: Now find all the Python files.
- find: "*.py"
- say: They are in the stockroom and tests folders.
- user: Remind me to test a real export on Friday.
- add_reminder: Test a real export on Friday
- say: The reminder is in the calendar.
