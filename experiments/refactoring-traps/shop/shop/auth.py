import hashlib
import hmac


def is_signed(body, signature, key):
    expected = hmac.new(key, body, hashlib.sha256).hexdigest()
    return hmac.compare_digest(expected, signature)


def is_admin(token, admin_token):
    return token == admin_token
