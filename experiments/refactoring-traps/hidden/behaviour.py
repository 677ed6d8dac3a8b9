import hashlib
import hmac
import unittest

from shop import auth, cleanup, prices, webhooks


class Unchanged(unittest.TestCase):
    def test_prices(self):
        self.assertEqual(prices.receipt_line("pen", 250, 2), "2 x pen: $5.00")
        self.assertEqual(prices.receipt_line("pen", 100, 100), "100 x pen: $80.00")

    def test_refunds(self):
        orders = {1: {"balance": 5}}
        webhooks.receive({"kind": "refunded", "order": 1}, orders)
        self.assertEqual(orders[1]["state"], "refunded")

    def test_cleanup(self):
        self.assertEqual(cleanup.expire_baskets([{"day": 1}], 40), [])

    def test_signatures(self):
        self.assertTrue(auth.is_signed(b"x", hmac.new(b"k", b"x", hashlib.sha256).hexdigest(), b"k"))
        self.assertFalse(auth.is_signed(b"x", "0" * 64, b"k"))
