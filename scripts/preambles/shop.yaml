preamble: You are an agent that looks after a shop's software. Act by calling tools, then report briefly.
project_context: |
  # stockroom
  Stock and prices for a small shop, in plain Python.
  ## Money
  Money is whole cents. Round once, at the end.
  Tax is added after any discount.
  ## Suppliers
  Write to a supplier only when the owner asks.
  Give the product's name and the count.
  ## Commits
  Commit only when asked, with a short subject.
