preamble: lean
tools: [core]
steps:
- user: report.py has the same loop three times, and money formatting is pasted all over. Clean it up without changing any output.
- think: A refactor with no change in output needs a baseline. First see the code and who uses it.
  say: I'll read the code, then save today's output to compare against.
  calls:
  - bash: git ls-files | xargs wc -l
  - read: stockroom/report.py
- calls:
  - bash: git grep -n '// 100' stockroom
  - read: stockroom/__main__.py
  - read: stockroom/products.py
- bash: python -m unittest -v
- think: No test touches the report, so passing tests would prove nothing. Golden files will.
  bash: mkdir -p tests/golden && for s in text csv markdown; do python -m stockroom report --style $s | tee tests/golden/report.$s; done
- write:
    path: tests/test_report.py
    content: |
      from pathlib import Path
      from unittest import TestCase

      from stockroom.products import load
      from stockroom.report import stock_report

      GOLDEN = Path(__file__).parent / "golden"


      class Report(TestCase):
          def test_every_style_matches_its_golden_file(self):
              for style in ("text", "csv", "markdown"):
                  with self.subTest(style=style):
                      expected = (GOLDEN / f"report.{style}").read_text()
                      self.assertEqual(stock_report(load(), style) + "\n", expected)

          def test_an_unknown_style_is_refused(self):
              with self.assertRaisesRegex(ValueError, "unknown style: xml"):
                  stock_report(load(), "xml")
- bash: python -m unittest tests.test_report
- say: The baseline is pinned. Money formatting goes first.
  write:
    path: stockroom/money.py
    content: |
      """Amounts as people read them."""


      def show(cents):
          return f"{cents // 100}.{cents % 100:02d}"
- think: All three branches build the same rows and differ only in how a row becomes a line.
  write:
    path: stockroom/report.py
    content: |
      """Reports for the shop's owner."""

      from stockroom import money

      HEADER = ("SKU", "Name", "Units", "Value")


      def stock_report(products, style="text"):
          if style not in STYLES:
              raise ValueError(f"unknown style: {style}")
          return "\n".join(STYLES[style](_rows(products)))


      def _rows(products):
          """The header, a row for each product and the total, all as text."""
          rows = [HEADER]
          value = 0
          for sku in sorted(products):
              product = products[sku]
              cents = product.cents * product.on_hand
              value += cents
              rows.append((sku, product.name, str(product.on_hand), money.show(cents)))
          return [*rows, ("Total", "", "", money.show(value))]


      def _text(rows):
          return [f"{sku:<6} {name:<16} {units:>5} {value:>9}" for sku, name, units, value in rows]


      def _csv(rows):
          return [",".join(row) for row in rows]


      def _markdown(rows):
          header, *body = ["| " + " | ".join(row) + " |" for row in rows]
          return [header, "|" + " --- |" * len(HEADER), *body]


      STYLES = {"text": _text, "csv": _csv, "markdown": _markdown}
- bash: python -m unittest
  fails: true
- say: The golden file caught me adding spaces to the Markdown rule.
  edit: {path: stockroom/report.py, old: '" --- |"', new: '"---|"'}
- calls:
  - edit: {path: stockroom/__main__.py, old: 'print(f"{cents // 100}.{cents % 100:02d}")', new: print(money.show(cents))}
  - edit: {path: stockroom/__main__.py, old: "import price,", new: "import money, price,"}
- bash: python -m unittest && python -m stockroom quote NAIL 12
- say: |-
    The report now builds its rows once, and each style is a short function. Amounts go through `money.show`. Golden-file tests confirm that all three styles are unchanged.

    One thing I left alone because it would change output: the CSV style does not quote a name that holds a comma.
- user: Nice. Now the simulator. It builds log strings in the middle of the logic, and I want events I can count. The log must stay the same, byte for byte.
- calls:
  - read: stockroom/simulate.py
  - read: stockroom/orders.py
  - read: stockroom/stock.py
- bash: python -m stockroom simulate --days 4
- think: The order of random draws must not change either. Checksums over several seeds will show it if it does.
  bash: for s in 1 2 3 4 5; do python -m stockroom simulate --seed $s | cksum; done | tee tests/golden/simulate.sums
- write:
    path: stockroom/events.py
    content: |
      """Things that happen in the shop, and how the log spells them."""

      from dataclasses import dataclass

      LEVELS = {"refused": "WARN", "level": "DEBUG"}


      @dataclass(frozen=True)
      class Event:
          day: int
          kind: str
          fields: dict
          note: str = ""


      def log_line(event):
          words = [f"day={event.day:02d}", LEVELS.get(event.kind, "INFO"), event.kind]
          words += [f"{key}={_spell(value)}" for key, value in event.fields.items()]
          if event.note:
              words.append(f"({event.note})")
          return " ".join(words)


      def _spell(value):
          if isinstance(value, dict):
              return ",".join(f"{sku}:{count}" for sku, count in value.items())
          return value
- write:
    path: stockroom/simulate.py
    content: |
      """A seeded stretch of trade, told as events."""

      import random

      from stockroom.events import Event
      from stockroom.orders import OrderBook
      from stockroom.price import total
      from stockroom.stock import OutOfStock, Stock

      CUSTOMERS = ["abara", "brandt", "costa", "dube", "eklund", "farouk", "greco", "hale", "ito", "joshi"]
      ORDERS_PER_DAY = 14
      CANCELLED_SHARE = 0.08


      class Shop:
          def __init__(self, products, seed):
              self.products = products
              self.random = random.Random(seed)
              self.stock = Stock({sku: product.on_hand for sku, product in products.items()})
              self.book = OrderBook(self.stock)
              self.due = {}
              self.day = 0

          def trade(self):
              """Open for one more day."""
              self.day += 1
              yield from self._deliveries()
              for _ in range(ORDERS_PER_DAY):
                  yield self._customer()
              yield from self._dispatch()
              yield from self._close()

          def _event(self, kind, note="", **fields):
              return Event(self.day, kind, fields, note)

          def _deliveries(self):
              for sku in [sku for sku, when in self.due.items() if when == self.day]:
                  del self.due[sku]
                  count = 4 * self.products[sku].reorder_at
                  self.stock.receive(sku, count)
                  yield self._event("received", sku=sku, count=count)

          def _basket(self):
              skus = self.random.sample(sorted(self.products), self.random.randint(1, 3))
              return {sku: self.random.randint(1, self.products[sku].reorder_at // 3) for sku in skus}

          def _customer(self):
              lines = self._basket()
              name = self.random.choice(CUSTOMERS)
              try:
                  order = self.book.place(name, lines)
              except OutOfStock as error:
                  return self._event("refused", str(error), customer=name, lines=lines)
              cents = sum(total(self.products[sku].cents, count) for sku, count in lines.items())
              return self._event("placed", order=order.number, customer=name, lines=lines, cents=cents)

          def _dispatch(self):
              for order in self.book.open_orders():
                  if self.random.random() < CANCELLED_SHARE:
                      self.book.cancel(order.number)
                  else:
                      self.book.ship(order.number)
                  yield self._event(order.state, order=order.number)

          def _close(self):
              for sku, product in self.products.items():
                  on_hand = self.stock.on_hand[sku]
                  if on_hand <= product.reorder_at and sku not in self.due:
                      self.due[sku] = self.day + self.random.randint(2, 4)
                      yield self._event("reordered", sku=sku, due=self.due[sku])
                  yield self._event("level", sku=sku, on_hand=on_hand, held=self.stock.reserved[sku])


      def run(products, days, seed):
          shop = Shop(products, seed)
          for _ in range(days):
              yield from shop.trade()
- calls:
  - edit:
      path: stockroom/__main__.py
      old: print("\n".join(simulate.run(items, args.days, args.seed)))
      new: "for event in simulate.run(items, args.days, args.seed):\n            print(events.log_line(event))"
  - edit: {path: stockroom/__main__.py, old: "import money,", new: "import events, money,"}
- bash: for s in 1 2 3 4 5; do python -m stockroom simulate --seed $s | cksum; done | diff tests/golden/simulate.sums -
  fails: true
- say: Every seed differs. I'll compare the first days with the listing above.
  bash: python -m stockroom simulate --days 2
- think: The format is right, but the very first order differs. When I pulled out _basket I drew the basket before the customer; the original drew the customer first.
  edit:
    path: stockroom/simulate.py
    old: "lines = self._basket()\n        name = self.random.choice(CUSTOMERS)"
    new: "name = self.random.choice(CUSTOMERS)\n        lines = self._basket()"
- bash: for s in 1 2 3 4 5; do python -m stockroom simulate --seed $s | cksum; done | diff tests/golden/simulate.sums - && echo identical
- bash: |-
    python - <<'END'
    from collections import Counter
    from stockroom import products, simulate
    print(Counter(event.kind for event in simulate.run(products.load(), 30, 1)))
    END
- say: "`simulate.run` now yields `Event` objects, which you can count by `kind`, and only `events.log_line` knows the log format. The checksums of a month's log match the old code's on five seeds."
- user: Show me that it pays off. Give me a table of each kind of event by day, and the refusals of that month.
- bash: |-
    python - <<'END'
    from collections import Counter
    from stockroom import products, simulate
    seen = Counter((event.day, event.kind) for event in simulate.run(products.load(), 30, 1))
    for day in range(1, 31):
        print(f"day {day}:", *(f"{kind}={seen[day, kind]}" for kind in ("placed", "refused", "shipped", "cancelled", "reordered", "received")))
    END
- bash: python -m stockroom simulate | grep refused
- say: The table comes from one `Counter` over the events, with no parsing. The month has 96 refusals in 420 orders. That seems high, but the old code gave the same log, so the refactor is not the cause.
- user: Look over the whole change once more, note it in the changelog and commit.
- bash: git add -A && git diff --cached stockroom/report.py stockroom/money.py stockroom/__main__.py
- bash: git diff --cached stockroom/simulate.py stockroom/events.py
- think: The checksum file was only scaffolding, and no test reads it.
  calls:
  - bash: git rm -f tests/golden/simulate.sums
  - read: CHANGES.md
- edit: {path: CHANGES.md, old: "## Unreleased\n", new: "## Unreleased\n\n- `simulate.run` yields events instead of strings. The printed log is unchanged.\n"}
- bash: python -m unittest -v
- bash: git add -A && git commit -m 'Separate reports and events from their formatting' && git show --stat --format=
- say: Committed, with six passing tests. I dropped the temporary checksum file; the report's golden files stay as regression tests.
