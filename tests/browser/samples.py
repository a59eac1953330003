"""Made-up data, and specs to train on it."""

import math
import random

from harness import ENDLESS_EPOCHS, network

COLUMNS = ["tenure", "plan", "support_calls", "monthly_fee", "region", "churned"]
PLANS = {"monthly": 1.6, "yearly": -0.6, "two years": -1.8}


def customers(count=400):
    """New customers on a monthly plan who often call support are the ones who leave."""
    generator = random.Random(7)
    rows = []
    for _ in range(count):
        plan = generator.choice(list(PLANS))
        tenure, calls = generator.randint(1, 72), int(generator.expovariate(0.5))
        fee = round(35 + 6 * calls + 0.4 * tenure + generator.gauss(0, 5), 2)
        risk = PLANS[plan] + 2.5 * math.exp(-tenure / 12) + 0.5 * calls - abs(fee - 60) / 10 - 1.2
        has_left = generator.random() < 1 / (1 + math.exp(-1.5 * risk))
        region = generator.choice(["north", "south", "east", "west", ""])
        cells = [tenure, plan, calls, fee, region, "yes" if has_left else "no"]
        rows.append(dict(zip(COLUMNS, cells, strict=True)))
    return rows


QUICK = {
    "target": "churned",
    "model": network(8, 1),
    "optimizer": {"type": "adam", "learning_rate": 0.01},
    "training": {"epochs": 12, "batch_size": 32},
    "threads": 1,
}
# It runs until a test ends it.
ENDLESS = {**QUICK, "model": network(256, 256, 1), "training": {"epochs": ENDLESS_EPOCHS, "batch_size": 4}}
DIVERGING = {**QUICK, "target": "monthly_fee", "optimizer": {"type": "sgd", "learning_rate": 1e6}}
