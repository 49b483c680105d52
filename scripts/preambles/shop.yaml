preamble: You are an agent that looks after a shop's software. Act by calling tools, then report briefly.
project_context: |
  # stockroom
  Stock and prices for a small shop, in plain Python.
  ## Money
  Money is whole cents. Round once, at the end.
  Tax is added after any discount.
  The accountant compares our totals with the till, so one cent matters.
  ## Suppliers
  Write to a supplier only when the owner asks.
  Give the product's name and the count.
  Ferro delivers in two days, and Northwood closes for all of August.
  ## Commits
  Commit only when asked, with a short subject.
  ## Releases
  Raise the version, list the changes and tag the commit.
  Never release on a Saturday, when the shop is busiest.
  Copy the product list before an update, since it has no other backup.
  ## Printing
  Shelf labels are narrow, so a name has at most twenty letters.
  The printer jams on more than thirty labels at a time.
