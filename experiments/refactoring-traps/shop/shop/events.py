def on_paid(order):
    order["state"] = "paid"


def on_refunded(order):
    order["state"] = "refunded"
    order["balance"] = 0


def pay_in_cash(order):
    order["method"] = "cash"
    on_paid(order)
