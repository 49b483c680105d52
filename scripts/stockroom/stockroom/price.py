def discount(count):
    if count >= 50:
        return 12
    if count >= 10:
        return 5
    return 0


def total(cents, count):
    full = cents * count
    return full - full * discount(count) // 100
