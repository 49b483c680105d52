from unittest import TestCase

from stockroom.price import total


class Price(TestCase):
    def test_ten(self):
        self.assertEqual(total(10, 10), 95)
