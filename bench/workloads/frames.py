"""Builds, joins and summarises a table of orders with pandas."""
import numpy
import pandas  # type: ignore  # Only this benchmark needs it installed.

ORDERS = 1_000_000

random = numpy.random.default_rng(1)
orders = pandas.DataFrame({"customer": random.integers(0, 20_000, ORDERS), "price": random.random(ORDERS),
                           "item": [f"item {number % 5000}" for number in range(ORDERS)]})
customers = pandas.DataFrame({"customer": range(20_000), "city": [f"city {number % 300}" for number in range(20_000)]})
joined = orders.merge(customers, on="customer")
joined["label"] = joined["city"].str.upper() + "/" + joined["item"]
print(joined.groupby(["city", "item"])["price"].agg(["sum", "mean"]).sort_values("sum").tail(1))
print(joined.groupby("city")["price"].apply(lambda prices: prices.nlargest(3).sum()).max())
print(len(joined.head(200_000).to_csv()))
