from unittest import TestCase

from stockroom.orders import OrderBook
from stockroom.stock import OutOfStock, Stock


class Orders(TestCase):
    def setUp(self):
        self.stock = Stock({"NAIL": 10, "SAW": 1})
        self.book = OrderBook(self.stock)

    def test_shipping_takes_units_off_the_shelf(self):
        self.book.ship(self.book.place("ito", {"NAIL": 4}).number)
        self.assertEqual(self.stock.on_hand["NAIL"], 6)

    def test_cancelling_releases_units(self):
        self.book.cancel(self.book.place("ito", {"NAIL": 4}).number)
        self.assertEqual(self.stock.available("NAIL"), 10)

    def test_too_large_an_order_is_refused(self):
        with self.assertRaises(OutOfStock):
            self.book.place("ito", {"SAW": 2})
