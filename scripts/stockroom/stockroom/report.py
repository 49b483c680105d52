"""Reports for the shop's owner."""


def stock_report(products, style="text"):
    out = []
    value = 0
    if style == "text":
        out.append(f"{'SKU':<6} {'Name':<16} {'Units':>5} {'Value':>9}")
        for sku in sorted(products):
            p = products[sku]
            cents = p.cents * p.on_hand
            value += cents
            amount = f"{cents // 100}.{cents % 100:02d}"
            out.append(f"{p.sku:<6} {p.name:<16} {p.on_hand:>5} {amount:>9}")
        amount = f"{value // 100}.{value % 100:02d}"
        out.append(f"{'Total':<6} {'':<16} {'':>5} {amount:>9}")
    elif style == "csv":
        out.append("SKU,Name,Units,Value")
        for sku in sorted(products):
            p = products[sku]
            cents = p.cents * p.on_hand
            value += cents
            out.append(f"{p.sku},{p.name},{p.on_hand},{cents // 100}.{cents % 100:02d}")
        out.append(f"Total,,,{value // 100}.{value % 100:02d}")
    elif style == "markdown":
        out.append("| SKU | Name | Units | Value |")
        out.append("|---|---|---|---|")
        for sku in sorted(products):
            p = products[sku]
            cents = p.cents * p.on_hand
            value += cents
            out.append(f"| {p.sku} | {p.name} | {p.on_hand} | {cents // 100}.{cents % 100:02d} |")
        out.append(f"| Total |  |  | {value // 100}.{value % 100:02d} |")
    else:
        raise ValueError(f"unknown style: {style}")
    return "\n".join(out)
