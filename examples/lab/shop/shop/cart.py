"""A cart is a list of (price, quantity)."""

from .shipping import shipping_cost


def subtotal(cart):
    return round(sum(price * quantity for price, quantity in cart), 2)


def total(cart):
    goods = subtotal(cart)
    return round(goods + shipping_cost(goods), 2) if cart else 0
