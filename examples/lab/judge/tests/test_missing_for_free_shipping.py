import unittest

from shop.shipping import missing_for_free_shipping


class MissingForFreeShipping(unittest.TestCase):
    def test_it_is_rounded_to_cents(self):
        self.assertEqual(missing_for_free_shipping(30.1), 19.9)
        self.assertEqual(missing_for_free_shipping(49.99), 0.01)

    def test_nothing_is_missing_once_shipping_is_free(self):
        self.assertEqual(missing_for_free_shipping(50), 0)
        self.assertEqual(missing_for_free_shipping(80), 0)

    def test_it_validates_as_shipping_cost_does(self):
        self.assertRaises(TypeError, missing_for_free_shipping, "20")
        self.assertRaises(ValueError, missing_for_free_shipping, -1)
        self.assertRaises(ValueError, missing_for_free_shipping, float("nan"))
