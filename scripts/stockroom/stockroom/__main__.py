"""The command line."""

import argparse

from stockroom import price, products, report, simulate, tax


def main():
    parser = argparse.ArgumentParser(prog="stockroom")
    parser.add_argument("--file", default=products.DEFAULT_FILE)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("report").add_argument("--style", default="text")
    quote = commands.add_parser("quote")
    quote.add_argument("sku")
    quote.add_argument("count", type=int)
    trade = commands.add_parser("simulate")
    trade.add_argument("--days", type=int, default=30)
    trade.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()

    items = products.load(args.file)
    if args.command == "report":
        print(report.stock_report(items, args.style))
    elif args.command == "quote":
        cents = tax.with_tax(price.total(items[args.sku].cents, args.count))
        print(f"{cents // 100}.{cents % 100:02d}")
    elif args.command == "simulate":
        print("\n".join(simulate.run(items, args.days, args.seed)))


if __name__ == "__main__":
    main()
