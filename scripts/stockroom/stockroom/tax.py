RATE = 20


def with_tax(cents):
    return cents + (cents * RATE + 50) // 100
