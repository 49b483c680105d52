preamble: account-a
tools: [core, search, account-a]
steps:
- user: We release on Sunday. Review the product loading and the reports for anything that could give the accountant wrong numbers.
- say: I'll get my bearings first.
  ls: .
- calls:
  - ls: stockroom
  - ls: tests
- bash: git log --oneline && git status --short
- read: stockroom/report.py
- read: stockroom/products.py
- think: Neither module has a test file. A scout can map who depends on them while I keep my context for the review.
  subagent:
    agent: scout
    task: Find every user of the report and the loader. Run `git grep -nE 'stock_report|products\.load|import.*load' stockroom tests` and report the places.
- read: stockroom/__main__.py
- bash: python -m stockroom report --style csv
- think: The CSV rows are joined by hand. The owner types the names, so a comma is only a matter of time.
  say: Today's data comes out right. Next I'll try a name with a comma in it.
  bash: sed 's/Brass hinge/"Hinge, brass"/' data/products.csv > comma.csv && python -m stockroom --file comma.csv report --style csv | grep -E 'SKU|HINGE'
- bash: printf '\xef\xbb\xbf' | cat - data/products.csv > marked.csv && python -m stockroom --file marked.csv report
  fails: true
- web_search: spreadsheet byte-order mark utf-8
- subagent:
    agent: reviewer
    task: Check what a repeated SKU does to the total. Run `(cat data/products.csv; echo 'NAIL,Box of nails,350,5,40,Ferro') > twice.csv` and then `for f in data/products.csv twice.csv; do python -m stockroom --file $f report | grep -E 'NAIL|Total'; done`.
- say: |-
    Three findings, the most harmful first:

    1. A repeated SKU silently replaces the earlier row. A second NAIL row took 402.50 off the total.
    2. The CSV report does not quote names. "Hinge, brass" becomes two columns, so the units land under Value.
    3. A product list saved with a byte-order mark crashes the loader with `KeyError: 'sku'`.

    Neither module has tests. I have changed no source.
- user: Fix all three. Check the quoting rules properly, since the accountant's importer is strict.
- web_search: csv quoting double quote comma
- fetch_content: https://wiki.example.com/csv-quoting
- read: {path: stockroom/report.py, offset: 17, limit: 8}
- think: Only the name is free text. Quoting it where needed leaves every existing line as it is.
  edit:
    path: stockroom/report.py
    old: "            out.append(f\"{p.sku},{p.name},"
    new: "            quoted = '\"' + p.name.replace('\"', '\"\"') + '\"'\n            name = quoted if set(p.name) & set(',\"\\r\\n') else p.name\n            out.append(f\"{p.sku},{name},"
- bash: python -m stockroom --file comma.csv report --style csv | grep HINGE
- edit:
    path: stockroom/products.py
    old: "\"utf-8\") as file:\n        for row in csv.DictReader(file):\n"
    new: "\"utf-8-sig\") as file:\n        for row in csv.DictReader(file):\n            if row[\"sku\"] in products:\n                raise ValueError(f\"{row['sku']} is listed twice; remove one of its rows\")\n"
- calls:
  - bash: python -m stockroom --file marked.csv report | tail -n 1
  - bash: python -m stockroom --file twice.csv report 2>&1 | tail -n 1
- read: tests/test_orders.py
- bash: |-
    cat > tests/test_report.py <<'END'
    import csv
    from unittest import TestCase

    from stockroom.products import Product
    from stockroom.report import stock_report


    class Report(TestCase):
        def test_awkward_names_survive_csv(self):
            for name in ("Hinge, brass", '3" nail'):
                text = stock_report({"X": Product("X", name, 100, 2, 1, "Ferro")}, "csv")
                self.assertEqual(list(csv.reader(text.splitlines()))[1], ["X", name, "2", "2.00"])
    END
    python -m unittest
- subagent:
    agent: reviewer
    task: Check the finished change independently. Run `git diff --stat` and `python -m unittest -v`, and report the output.
- bash: rm comma.csv marked.csv twice.csv && git status --short
- say: All three are fixed. Names are quoted when they need it, a byte-order mark is accepted, and a repeated SKU stops the report with a message that names it. The quoting has a new test; I checked the two loader fixes only by running them.
- user: Is there anything in the docs that needs to follow?
- calls:
  - read: README.md
  - read: docs/rules.md
  - read: CHANGES.md
- say: Only the changelog, since the owner would notice these.
  edit:
    path: CHANGES.md
    old: "## Unreleased\n"
    new: "## Unreleased\n\n- The CSV report copes with commas and quotes in names.\n- Product lists saved by a spreadsheet load, and a SKU listed twice is reported.\n"
- bash: git diff
- bash: python -m unittest
- say: I added two lines to CHANGES.md. The README and the rules are still accurate, and all five tests pass. Nothing is committed.
