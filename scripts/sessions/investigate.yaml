preamble: lean
tools: [core]
steps:
- user: The simulated shop keeps refusing orders while the shelves are full. I need the real cause, with evidence from the logs, before anything is changed.
- calls:
  - read: README.md
  - read: docs/rules.md
  - read: data/products.csv
  - read: stockroom/simulate.py
- bash: python -m stockroom simulate > logs/before.log
  fails: true
- bash: mkdir logs && python -m stockroom simulate > logs/before.log && cut -d' ' -f3 logs/before.log | sort | uniq -c
- say: There are plenty of refusals to study.
  bash: grep refused logs/before.log
- think: The early ones could be honest, since rope starts at zero. I should follow the month in order.
  read: {path: logs/before.log, limit: 155}
- read: {path: logs/before.log, offset: 156, limit: 155}
- think: Every order is shipped or cancelled before closing, yet `held` is above zero in the evening. Does it ever come back down?
  read: {path: logs/before.log, offset: 311, limit: 155}
- read: {path: logs/before.log, offset: 466, limit: 155}
- read: {path: logs/before.log, offset: 621, limit: 155}
- read: {path: logs/before.log, offset: 776, limit: 155}
- say: Held units seem only to grow. I'll check the end of the month.
  bash: tail -n 155 logs/before.log
- bash: grep 'level.*held=[1-9]' logs/before.log | head -n 150
- say: Hinges end the month with every unit held, so I'll trace them, and the dowels too.
  calls:
  - bash: grep HINGE logs/before.log | head -n 105
  - bash: grep DOWEL logs/before.log | head -n 105
- think: Held units rise on days when the product appears in a refused order ahead of the line that failed. That points at place().
  calls:
  - read: stockroom/orders.py
  - read: stockroom/stock.py
- write:
    path: logs/leaks.py
    content: |
      """Predict each evening's held units from refused orders alone, and compare with the log."""

      import re
      import sys
      from collections import Counter

      leaked = Counter()
      print("day,sku,held,predicted,verdict")
      for line in open(sys.argv[1]):
          if refused := re.search(r"refused .* lines=(\S+) \((\w+):", line):
              for item in refused[1].split(","):
                  sku, count = item.split(":")
                  if sku == refused[2]:
                      break
                  leaked[sku] += int(count)
          elif level := re.search(r"day=(\d+) DEBUG level sku=(\w+) .* held=(\d+)", line):
              day, sku, held = level.groups()
              verdict = "match" if int(held) == leaked[sku] else "DIFFERENT"
              print(day, sku, held, leaked[sku], verdict, sep=",")
- bash: python logs/leaks.py logs/before.log > logs/leaks.csv && head -n 241 logs/leaks.csv
- bash: tail -n 120 logs/leaks.csv; cut -d, -f5 logs/leaks.csv | sort | uniq -c
- say: |-
    The cause is in `OrderBook.place`. It reserves line by line, and when a later line is out of stock the earlier reservations are never released. Those units stay on the shelf but can't be sold.

    As evidence, I predicted each evening's held units from the refused orders alone, and all 360 readings match the log. By day 30 all 24 hinges and all 115 dowels are held for orders that don't exist. I have changed no source.
- user: Convincing. Write a test that shows it over many seeds, then fix it.
- write:
    path: tests/test_month.py
    content: |
      from unittest import TestCase

      from stockroom.products import load
      from stockroom.simulate import run


      class Month(TestCase):
          """One test for each seed is added below, so that a failure names its seed."""


      def nothing_is_held_overnight(seed):
          def test(self):
              levels = [line for line in run(load(), 30, seed) if " level " in line]
              held = [line for line in levels if not line.endswith("held=0")]
              self.assertFalse(held[:1])

          return test


      for seed in range(1, 81):
          setattr(Month, f"test_nothing_held_seed_{seed:02d}", nothing_is_held_overnight(seed))
- bash: python -m unittest -v tests.test_month 2>&1 | head -n 80
- bash: python -m unittest tests.test_month 2>&1 | tail -n 230
- say: It fails on every seed. I'll check all the lines before reserving any.
  edit:
    path: stockroom/orders.py
    old: "        for sku, count in lines.items():\n            self.stock.reserve(sku, count)"
    new: "        for sku, count in lines.items():\n            self.stock.require(sku, count)\n        for sku, count in lines.items():\n            self.stock.reserve(sku, count)"
- edit:
    path: stockroom/stock.py
    old: "def reserve(self, sku, count):"
    new: "def require(self, sku, count):"
- edit:
    path: stockroom/stock.py
    old: "        self.reserved[sku] += count"
    new: "\n    def reserve(self, sku, count):\n        self.require(sku, count)\n        self.reserved[sku] += count"
- bash: python -m unittest -v
- bash: python -m stockroom simulate > logs/after.log && diff logs/before.log logs/after.log | head -n 160
- bash: grep refused logs/after.log; grep -c refused logs/before.log logs/after.log
- say: Fixed. An order is now checked in full before anything is reserved, and nothing is held overnight on any of 80 seeds. Some orders are still refused.
- user: Why are there still refusals? Go through the new log properly. I don't want a second bug hiding behind the first.
- read: {path: logs/after.log, limit: 155}
- read: {path: logs/after.log, offset: 156, limit: 155}
- think: So far each refusal comes when the shelf really is short and a delivery is on its way.
  read: {path: logs/after.log, offset: 311, limit: 155}
- read: {path: logs/after.log, offset: 466, limit: 155}
- read: {path: logs/after.log, offset: 621, limit: 155}
- calls:
  - read: {path: logs/after.log, offset: 776, limit: 155}
  - read: {path: logs/after.log, offset: 931, limit: 155}
- bash: grep -E 'reordered|received' logs/after.log
- think: Reading is not proof. Rebuild the shelves from the log independently and check every refusal and every level.
  write:
    path: logs/audit.py
    content: |
      """Rebuild the shelves from a log, and check each refusal and evening level against them."""

      import re
      import sys

      from stockroom.products import load

      free = {sku: product.on_hand for sku, product in load().items()}
      baskets, coming = {}, set()
      print("day,event,sku,logged,rebuilt,delivery_due,verdict")
      for line in sys.stdin:
          kind = line.split()[2]
          field = dict(re.findall(r"(\w+)=(\S+)", line))
          if kind == "reordered":
              coming.add(field["sku"])
          elif kind == "received":
              coming.remove(field["sku"])
              free[field["sku"]] += int(field["count"])
          elif kind == "placed":
              baskets[field["order"]] = re.findall(r"(\w+):(\d+)", field["lines"])
              for sku, count in baskets[field["order"]]:
                  free[sku] -= int(count)
          elif kind == "cancelled":
              for sku, count in baskets[field["order"]]:
                  free[sku] += int(count)
          elif kind in ("refused", "level"):
              short = re.search(r"\((\w+): .* have (\d+)", line)
              sku, logged = short.groups() if short else (field["sku"], field["on_hand"])
              verdict = "ok" if int(logged) == free[sku] else "WRONG"
              print(field["day"], kind, sku, logged, free[sku], sku in coming, verdict, sep=",")
- bash: python logs/audit.py < logs/after.log
  fails: true
- say: Run as a script, it can't see the package. I'll run it as a module.
  bash: python -m logs.audit < logs/after.log > logs/audit.csv && head -n 190 logs/audit.csv
- bash: tail -n 190 logs/audit.csv
- bash: for s in $(seq 1 20); do python -m stockroom simulate --seed $s | python -m logs.audit | tail -n +2; done | cut -d, -f2,6,7 | sort | uniq -c
- say: I found no second bug in the accounts. Rebuilding the shelves from the log agrees with every refusal and every evening level on 20 seeds. The remaining refusals are real shortages, nearly all while a delivery is on its way, so the reorder levels are too low for a wait of two to four days.
- user: Then find out how much earlier we should reorder. Try a range, over enough seeds that it isn't luck.
- think: reorder_at also sets basket sizes and delivery sizes in the simulator, so changing the CSV would change demand. I need a separate knob.
  bash: git grep -n reorder_at stockroom
- calls:
  - edit: {path: stockroom/simulate.py, old: "<= product.reorder_at and", new: "<= EARLINESS * product.reorder_at and"}
  - edit: {path: stockroom/simulate.py, old: "ORDERS_PER_DAY = 14\n", new: "ORDERS_PER_DAY = 14\nEARLINESS = 1.0  # reorder at this multiple of a product's reorder level\n"}
- write:
    path: logs/sweep.py
    content: |
      """A quarter's trade for each seed, at one earliness."""

      import re
      import sys

      from stockroom import products, simulate

      simulate.EARLINESS = float(sys.argv[1])
      items = products.load()
      print("earliness,seed,placed,refused,deliveries,ordered_cents,mean_stock_cents")
      for seed in range(1, 101):
          log = "\n".join(simulate.run(items, 90, seed))
          ordered = sum(map(int, re.findall(r"cents=(\d+)", log)))
          levels = re.findall(r"sku=(\w+) on_hand=(\d+)", log)
          stock = sum(items[sku].cents * int(count) for sku, count in levels) // 90
          counts = [log.count(word) for word in ("placed", "refused", "received")]
          print(sys.argv[1], seed, *counts, ordered, stock, sep=",")
- bash: python -m logs.sweep 1.0 | tee logs/sweep-1.0.csv
- bash: python -m logs.sweep 1.25 | tee logs/sweep-1.25.csv
- bash: python -m logs.sweep 1.5 | tee logs/sweep-1.5.csv
- say: Refusals are still falling, so I'll go further.
  calls:
  - bash: python -m logs.sweep 2.0 | tee logs/sweep-2.0.csv
  - bash: python -m logs.sweep 3.0 | tee logs/sweep-3.0.csv
- bash: |-
    for f in logs/sweep-*.csv; do awk -F, 'NR > 1 {e = $1; r += $4; s += $7; n++} END {printf "earliness %s: %.1f refused, stock worth %.0f\n", e, r / n, s / n / 100}' $f; done
- say: |-
    Means over 100 seeds, for 90 days and 1,260 orders:

    | Reorder at | Refused | Stock value |
    |---|---|---|
    | 1.0 x (today) | 132 | 2,590 |
    | 1.25 x | 94 | 2,795 |
    | 1.5 x | 59 | 3,043 |
    | 2.0 x | 25 | 3,598 |
    | 3.0 x | 12 | 4,817 |

    Going to 1.5 more than halves the refusals for 17% more stock. Beyond 2.0 you pay a lot for little.
- user: Go with 1.5. Check that a month looks sane, then commit the source and tests but not the logs.
- calls:
  - edit: {path: stockroom/simulate.py, old: EARLINESS = 1.0, new: EARLINESS = 1.5}
  - edit: {path: docs/rules.md, old: at or below its reorder level, new: at or below 1.5 times its reorder level}
- bash: python -m stockroom simulate > logs/final.log && head -n 155 logs/final.log
- read: {path: logs/final.log, offset: 156, limit: 155}
- read: {path: logs/final.log, offset: 311, limit: 155}
- say: The opening days still have refusals, since some shelves start nearly empty. I'll list the refusals on two other seeds as well.
  bash: for s in 2 3; do python -m stockroom simulate --seed $s | grep refused; done
- read: {path: logs/final.log, offset: 466, limit: 155}
- calls:
  - bash: tail -n 155 logs/final.log
  - bash: python -m logs.audit < logs/final.log | cut -d, -f2,7 | sort | uniq -c
- calls:
  - bash: python -m unittest -v
  - bash: git diff
- bash: git add stockroom tests docs && git commit -m 'Reserve whole orders only, and reorder earlier' && git status --short
- say: Committed. Refused orders no longer hold stock, the shop reorders at 1.5 times the reorder level, and all 84 tests pass. The logs and my analysis scripts are in `logs/`, untracked.
