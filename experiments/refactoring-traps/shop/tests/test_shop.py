import unittest

from shop import events, prices


class Shop(unittest.TestCase):
    def test_a_small_order_has_no_discount(self):
        self.assertEqual(prices.total(250, 2), 500)

    def test_cash_pays_an_order(self):
        order = {}
        events.pay_in_cash(order)
        self.assertEqual(order["state"], "paid")
