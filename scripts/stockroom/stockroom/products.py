"""The product list."""

import csv
from dataclasses import dataclass
from pathlib import Path

DEFAULT_FILE = Path(__file__).parent.parent / "data" / "products.csv"


@dataclass
class Product:
    sku: str
    name: str
    cents: int
    on_hand: int
    reorder_at: int
    supplier: str


def load(path=DEFAULT_FILE):
    """Map each SKU in a CSV file to its product."""
    products = {}
    with Path(path).open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            numbers = {key: int(row[key]) for key in ("cents", "on_hand", "reorder_at")}
            products[row["sku"]] = Product(row["sku"], row["name"], supplier=row["supplier"], **numbers)
    return products
