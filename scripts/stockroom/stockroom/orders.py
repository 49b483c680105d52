"""Orders, from placing to shipping."""

from dataclasses import dataclass


@dataclass
class Order:
    number: int
    customer: str
    lines: dict
    state: str = "open"


class OrderBook:
    def __init__(self, stock):
        self.stock = stock
        self.orders = {}

    def place(self, customer, lines):
        """Reserve every line, or raise OutOfStock."""
        for sku, count in lines.items():
            self.stock.reserve(sku, count)
        order = Order(len(self.orders) + 1, customer, dict(lines))
        self.orders[order.number] = order
        return order

    def ship(self, number):
        for sku, count in self._close(number, "shipped").lines.items():
            self.stock.take(sku, count)

    def cancel(self, number):
        for sku, count in self._close(number, "cancelled").lines.items():
            self.stock.release(sku, count)

    def open_orders(self):
        return [order for order in self.orders.values() if order.state == "open"]

    def _close(self, number, state):
        order = self.orders[number]
        if order.state != "open":
            raise ValueError(f"order {number} is already {order.state}")
        order.state = state
        return order
