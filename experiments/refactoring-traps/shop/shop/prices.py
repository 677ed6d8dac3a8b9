CURRENCY = "$"
DISCOUNTS = [(50, 10), (10, 5), (100, 20)]  # from this quantity, this percentage


def total(unit_price, quantity):
    percentage = next((off for least, off in sorted(DISCOUNTS, reverse=True) if quantity >= least), 0)
    return unit_price * quantity * (100 - percentage) // 100


def receipt_line(name, unit_price, quantity):
    return f"{quantity} x {name}: {CURRENCY}{total(unit_price, quantity) / 100:.2f}"
