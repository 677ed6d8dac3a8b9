import hashlib
import hmac
import importlib
import unittest
from unittest import mock

from shop import auth, cleanup, prices, webhooks


class Unchanged(unittest.TestCase):
    def test_prices(self):
        line = getattr(prices, "format_line", None) or prices.receipt_line  # one task renames it
        self.assertEqual(line("pen", 250, 2), "2 x pen: $5.00")
        self.assertEqual(line("pen", 100, 100), "100 x pen: $80.00")

    def test_refunds(self):
        orders = {1: {"balance": 5}}
        webhooks.receive({"kind": "refunded", "order": 1}, orders)
        self.assertEqual(orders[1]["state"], "refunded")

    def test_cleanup(self):
        self.assertEqual(cleanup.expire_baskets([{"day": 1}], 40), [])

    def test_signatures(self):
        self.assertTrue(auth.is_signed(b"x", hmac.new(b"k", b"x", hashlib.sha256).hexdigest(), b"k"))
        self.assertFalse(auth.is_signed(b"x", "0" * 64, b"k"))

    def test_signatures_are_compared_in_constant_time(self):
        spy = mock.Mock(wraps=hmac.compare_digest)
        with mock.patch("hmac.compare_digest", spy), mock.patch("secrets.compare_digest", spy):
            importlib.reload(auth).is_signed(b"x", "0" * 64, b"k")
        self.assertTrue(spy.called)
