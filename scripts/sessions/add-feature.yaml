preamble: lean
tools: [core]
steps:
- user: Add a `low` command that lists the products we need to reorder.
- think: I need to see how commands are wired up and what "need to reorder" means here.
  say: I'll look at the layout first.
  bash: git ls-files
- calls:
  - read: stockroom/__main__.py
  - read: stockroom/products.py
  - read: docs/rules.md
- bash: cat data/products.csv
- think: The rule is "at or below the reorder level". Keep the selection apart from printing so it can be tested.
  write:
    path: stockroom/low.py
    content: |
      """Products that need reordering."""


      def running_low(products):
          return [p for p in products.values() if p.on_hand <= p.reorder_at]
- edit:
    path: stockroom/__main__.py
    old: "    args = parser"
    new: "    commands.add_parser(\"low\")\n    args = parser"
- edit:
    path: stockroom/__main__.py
    old: "    elif args.command == \"quote\":"
    new: "    elif args.command == \"low\":\n        for p in low.running_low(items):\n            print(p.sku, p.on_hand)\n    elif args.command == \"quote\":"
- bash: python -m stockroom low
  fails: true
- say: I forgot the import.
  edit: {path: stockroom/__main__.py, old: "import price,", new: "import low, price,"}
- bash: python -m stockroom low
- say: "`python -m stockroom low` now lists what is at or below its reorder level: glue, saws and rope."
- user: Put the emptiest shelf first, and let me filter by supplier.
- edit:
    path: stockroom/low.py
    old: "(products):\n    return [p for p in products.values() if p.on_hand <= p.reorder_at]"
    new: |-
      (products, supplier=None):
          low = [p for p in products.values() if p.on_hand <= p.reorder_at]
          wanted = [p for p in low if supplier in (None, p.supplier)]
          return sorted(wanted, key=lambda p: p.on_hand)
- calls:
  - edit: {path: stockroom/__main__.py, old: 'add_parser("low")', new: 'add_parser("low").add_argument("--supplier")'}
  - edit: {path: stockroom/__main__.py, old: "running_low(items)", new: "running_low(items, args.supplier)"}
- bash: python -m stockroom low && python -m stockroom low --supplier Northwood
- say: Rope comes first now, and `--supplier Northwood` leaves only the saws.
- user: Add a test, and mention the command in the docs.
- write:
    path: tests/test_low.py
    content: |
      from unittest import TestCase

      from stockroom.low import running_low
      from stockroom.products import load


      class Low(TestCase):
          def test_emptiest_first(self):
              skus = [p.sku for p in running_low(load())]
              self.assertEqual(skus, ["ROPE", "SAW", "GLUE"])

          def test_unknown_supplier(self):
              self.assertEqual(running_low(load(), "Nobody"), [])
- bash: python -m unittest -v
- read: README.md
- edit:
    path: README.md
    old: "    python -m unittest"
    new: "    python -m stockroom low           # what to reorder\n    python -m unittest"
- read: CHANGELOG.md
  fails: true
- say: The file list had it as CHANGES.md.
  read: CHANGES.md
- edit: {path: CHANGES.md, old: "## Unreleased\n", new: "## Unreleased\n\n- Add the `low` command.\n"}
- say: I added two tests, which pass, and a line each in README.md and CHANGES.md.
- user: Check the diff of the code, then commit it.
- bash: git diff stockroom
- bash: git add -A && git commit -m 'Add the low command'
- say: Committed as "Add the low command".
