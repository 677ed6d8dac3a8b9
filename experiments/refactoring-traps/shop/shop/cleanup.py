def expire_baskets(baskets, today):
    return [basket for basket in baskets if today - basket["day"] < 30]
