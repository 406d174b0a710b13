"""What delivery costs. Amounts are in euros."""

import math

FLAT_RATE = 4.95
FREE_FROM = 50


def shipping_cost(subtotal):
    if isinstance(subtotal, bool) or not isinstance(subtotal, int | float):
        raise TypeError("the subtotal must be a number")
    if not math.isfinite(subtotal) or subtotal < 0:
        raise ValueError("the subtotal must be finite, and not negative")
    return 0 if subtotal >= FREE_FROM else FLAT_RATE
