import unittest

from shop.shipping import shipping_cost


class ShippingCost(unittest.TestCase):
    def test_a_small_order_pays_the_flat_rate(self):
        self.assertEqual(shipping_cost(49.99), 4.95)

    def test_it_is_free_from_fifty(self):
        self.assertEqual(shipping_cost(50), 0)

    def test_a_bad_subtotal_is_refused(self):
        self.assertRaises(TypeError, shipping_cost, "20")
        self.assertRaises(ValueError, shipping_cost, -1)
