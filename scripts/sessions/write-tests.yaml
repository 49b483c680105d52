preamble: lean
tools: [core, search]
steps:
- user: Our tests are thin. Work out which modules have none, and cover the stock and tax code.
- calls:
  - ls: stockroom
  - find: "test_*.py"
- grep: {pattern: "^from stockroom", path: tests}
- think: Stock is only exercised through orders, and tax not at all. The rules document should give the expected values.
  calls:
  - read: stockroom/stock.py
  - read: stockroom/tax.py
  - read: tests/test_orders.py
- grep: {pattern: "Tax|round", path: docs}
- write:
    path: tests/test_stock.py
    content: |
      from unittest import TestCase

      from stockroom.stock import OutOfStock, Stock


      class Shelves(TestCase):
          def setUp(self):
              self.stock = Stock({"NAIL": 10})

          def test_unknown_sku_has_nothing(self):
              self.assertEqual(self.stock.available("SAW"), 0)

          def test_receiving_adds_units(self):
              self.stock.receive("NAIL", 5)
              self.assertEqual(self.stock.available("NAIL"), 15)

          def test_receiving_nothing_is_refused(self):
              with self.assertRaises(ValueError):
                  self.stock.receive("NAIL", 0)

          def test_reserved_units_stay_on_hand(self):
              self.stock.reserve("NAIL", 4)
              self.assertEqual(self.stock.on_hand["NAIL"], 10)
              self.assertEqual(self.stock.available("NAIL"), 6)

          def test_the_last_unit_can_be_reserved_once(self):
              self.stock.reserve("NAIL", 10)
              with self.assertRaises(OutOfStock):
                  self.stock.reserve("NAIL", 1)

          def test_a_negative_reservation_is_refused(self):
              with self.assertRaises(ValueError):
                  self.stock.reserve("NAIL", -3)
- write:
    path: tests/test_tax.py
    content: |
      from unittest import TestCase

      from stockroom.tax import with_tax


      class Tax(TestCase):
          def test_rounds_to_the_nearest_cent(self):
              for net, gross in [(0, 0), (100, 120), (2, 2), (3, 4)]:
                  with self.subTest(net=net):
                      self.assertEqual(with_tax(net), gross)
- bash: python -m unittest
  fails: true
- think: The test is right and the code is wrong, but I was asked for tests only. See whether a caller guards against it.
  calls:
  - grep: {pattern: "\\.reserve\\(", path: stockroom}
  - read: stockroom/orders.py
- say: |-
    I added seven tests for stock and tax. One fails, and it looks like a real bug: `Stock.reserve` accepts a negative count, which makes units appear from nowhere. Its only caller, in orders.py, passes the count straight through. Shall I fix it?

    products, report, simulate and the command line still have no tests.
- user: Yes, fix it. Then do the product loader.
- edit:
    path: stockroom/stock.py
    old: "        if count > self.available(sku):"
    new: "        if count <= 0:\n            raise ValueError(\"count must be positive\")\n        if count > self.available(sku):"
- read: stockroom/products.py
- find: "*.csv"
- read: {path: data/products.csv, limit: 3}
- think: The owner edits this file in a spreadsheet, so quoted commas and a byte-order mark are the realistic cases.
  write:
    path: tests/test_products.py
    content: |
      from pathlib import Path
      from tempfile import TemporaryDirectory
      from unittest import TestCase

      from stockroom.products import load

      HEADER = "sku,name,cents,on_hand,reorder_at,supplier\n"


      def load_text(text):
          with TemporaryDirectory() as folder:
              path = Path(folder, "products.csv")
              path.write_text(text, encoding="utf-8")
              return load(path)


      class Loading(TestCase):
          def test_numbers_are_integers(self):
              self.assertEqual(load()["NAIL"].cents, 350)

          def test_a_name_may_hold_a_comma(self):
              items = load_text(HEADER + 'PIN,"Pin, brass",5,1,1,Ferro')
              self.assertEqual(items["PIN"].name, "Pin, brass")

          def test_a_byte_order_mark_is_ignored(self):
              items = load_text("\ufeff" + HEADER + "PIN,Pin,5,1,1,Ferro")
              self.assertIn("PIN", items)
- bash: python -m unittest
  fails: true
- say: The stock test passes now. The loader fails on a file with a byte-order mark, which is how spreadsheets often save CSV. That is a one-word fix, so I'll make it.
  edit: {path: stockroom/products.py, old: '"utf-8"', new: '"utf-8-sig"'}
- bash: python -m unittest -v
- say: All 14 tests pass. Negative reservations are refused, and the loader accepts a byte-order mark.
- user: Which test files do we have now, and what changed outside them?
- calls:
  - ls: tests
  - bash: git diff
  - grep: {pattern: "^def |^class ", path: stockroom}
- say: There are five, for orders, price, products, stock and tax; the last three are new. Outside them I changed only `Stock.reserve` and the encoding in `load`. `stock_report`, `Shop`, `run` and `main` are still untested.
