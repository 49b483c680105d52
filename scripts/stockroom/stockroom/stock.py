"""What is on the shelves, and how much of it is promised."""

from collections import Counter


class OutOfStock(Exception):
    pass


class Stock:
    def __init__(self, on_hand):
        self.on_hand = Counter(on_hand)
        self.reserved = Counter()

    def available(self, sku):
        return self.on_hand[sku] - self.reserved[sku]

    def receive(self, sku, count):
        if count <= 0:
            raise ValueError("count must be positive")
        self.on_hand[sku] += count

    def reserve(self, sku, count):
        if count > self.available(sku):
            raise OutOfStock(f"{sku}: wanted {count}, have {self.available(sku)}")
        self.reserved[sku] += count

    def release(self, sku, count):
        self.reserved[sku] -= count

    def take(self, sku, count):
        self.release(sku, count)
        self.on_hand[sku] -= count
