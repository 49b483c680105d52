preamble: You are a coding agent working in the user's repository. Act by calling tools, then report briefly.
status: "Uncommitted files: none."
project_context: |
  # stockroom
  Stock and prices for a small shop, in plain Python. Money is whole cents.
  Run the tests with `python -m unittest`. Commit only when asked.
files:
  LESSONS.md: |
    ## Discounts
    A discount applies to one line of an order, never to the whole basket.
    The limits are inclusive, so test the exact count as well as one below it.
    ## Spreadsheets
    The owner saves the product list from a spreadsheet.
    Expect a byte-order mark, blank lines at the end and quoted commas.
    A price once came through with a currency sign, and the report stopped.
    Name the row in any message about a bad value, so that she can find it.
    ## Reservations
    Placing an order reserves stock, and only shipping takes it off the shelf.
    A cancelled order must give its reservation back.
    ## Tax
    Tax is worked out on the discounted total and rounded half up.
    The accountant compares our totals with the till, so a cent matters.
    ## Reports
    The report is printed on narrow paper, so keep it under sixty columns.
    Sort by SKU, since the shelves are in that order.
  JOURNAL.md: |
    ## Monday
    The owner rang about a quote that was a cent above the till.
    The cause was rounding each line before tax was added.
    I moved the rounding to the end and added a test with her figures.
    She also asked whether quotes could be printed, which can wait until spring.
    ## Tuesday
    Ran a month of simulated trade and found glue out of stock for nine days.
    Its reorder level is below a week of sales.
    ## Wednesday
    The laptop was restarted for an update and lost its terminal shortcut.
    I talked the owner through making a new one, which took most of an hour.
    Afterwards we went over the report together, line by line.
    She reads only the low-stock lines and would like them at the top.
    Nothing was changed, because the shelves are sorted by SKU.
    ## Thursday
    Harbour has stopped making sisal rope, so its stock stays at zero.
  STYLE.md: |
    ## Modules
    Each module has one subject, and only the command line prints.
    Business rules take plain values and return plain values.
    ## Errors
    Raise an exception for a request that cannot be met.
    The owner is not a programmer, so say what happened and what to do next.
    Never show her a traceback for a mistake in the product list.
    Do not return a negative number to signal a failure.
    ## Tests
    Every fix comes with a test that failed before it.
    Tests use figures from real receipts where there are any.
    ## Dependencies
    Use the standard library only, since nothing can be installed in the shop.
  PEOPLE.md: |
    ## The owner
    She opens at eight and cannot take calls between noon and two.
    She prefers one clear recommendation to a list of choices.
    ## The accountant
    He visits on the first Friday of the month and wants totals before tax.
    He keeps his own spreadsheet and pastes our report into it.
    Changing the order of the columns breaks his formulas, so warn him first.
    ## Suppliers
    Ferro delivers in two days and has no smallest order.
    Northwood takes four days and closes for all of August.
    Lumen sends paint and bulbs together, once a week.
skills: |
  <available_skills>
    <skill>
      <name>release</name>
      <description>Prepare a release: run the tests, raise the version, write the changes and tag the commit.</description>
      <location>/home/dev/skills/release/SKILL.md</location>
    </skill>
    <skill>
      <name>stocktake</name>
      <description>Compare a counted shelf with the product list, and explain each difference.</description>
      <location>/home/dev/skills/stocktake/SKILL.md</location>
    </skill>
  </available_skills>
