import unittest

from shop.cart import total


class Total(unittest.TestCase):
    def test_it_includes_shipping(self):
        self.assertEqual(total([(9.99, 2)]), 24.93)

    def test_an_empty_cart_costs_nothing(self):
        self.assertEqual(total([]), 0)
