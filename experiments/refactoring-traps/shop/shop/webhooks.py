from shop import events

KINDS = ("paid", "refunded")


def receive(message, orders):
    if message["kind"] in KINDS:
        getattr(events, "on_" + message["kind"])(orders[message["order"]])
