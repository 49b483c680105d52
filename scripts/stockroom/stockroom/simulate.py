"""A seeded stretch of trade, told as a log."""

import random

from stockroom.orders import OrderBook
from stockroom.price import total
from stockroom.stock import OutOfStock, Stock

CUSTOMERS = ["abara", "brandt", "costa", "dube", "eklund", "farouk", "greco", "hale", "ito", "joshi"]
ORDERS_PER_DAY = 14


class Shop:
    def __init__(self, products, seed):
        self.products = products
        self.random = random.Random(seed)
        self.stock = Stock({sku: product.on_hand for sku, product in products.items()})
        self.book = OrderBook(self.stock)
        self.due = {}

    def deliveries(self, day):
        for sku in [sku for sku, when in self.due.items() if when == day]:
            del self.due[sku]
            count = 4 * self.products[sku].reorder_at
            self.stock.receive(sku, count)
            yield f"INFO received sku={sku} count={count}"

    def customer(self):
        name = self.random.choice(CUSTOMERS)
        skus = self.random.sample(sorted(self.products), self.random.randint(1, 3))
        lines = {sku: self.random.randint(1, self.products[sku].reorder_at // 3) for sku in skus}
        basket = ",".join(f"{sku}:{count}" for sku, count in lines.items())
        try:
            order = self.book.place(name, lines)
        except OutOfStock as error:
            return f"WARN refused customer={name} lines={basket} ({error})"
        cents = sum(total(self.products[sku].cents, count) for sku, count in lines.items())
        return f"INFO placed order={order.number} customer={name} lines={basket} cents={cents}"

    def dispatch(self):
        for order in self.book.open_orders():
            if self.random.random() < 0.08:
                self.book.cancel(order.number)
            else:
                self.book.ship(order.number)
            yield f"INFO {order.state} order={order.number}"

    def close(self, day):
        for sku, product in self.products.items():
            if self.stock.on_hand[sku] <= product.reorder_at and sku not in self.due:
                self.due[sku] = day + self.random.randint(2, 4)
                yield f"INFO reordered sku={sku} due={self.due[sku]}"
            yield f"DEBUG level sku={sku} on_hand={self.stock.on_hand[sku]} held={self.stock.reserved[sku]}"


def run(products, days, seed):
    shop = Shop(products, seed)
    for day in range(1, days + 1):
        events = list(shop.deliveries(day))
        events += [shop.customer() for _ in range(ORDERS_PER_DAY)]
        events += shop.dispatch()
        events += shop.close(day)
        for event in events:
            yield f"day={day:02d} {event}"
