"""Compares every price with every other, which takes far more memory than the prices do."""
import numpy


def load(count: int) -> list[dict[str, object]]:
    return [{"item": f"item {number}", "price": number % 997 / 10} for number in range(count)]


def widest_gap(rows: list[dict[str, object]]) -> float:
    prices = numpy.array([row["price"] for row in rows[:4000]])
    return float(numpy.outer(prices, 1 / (prices + 1)).max())


print(widest_gap(load(200_000)))
