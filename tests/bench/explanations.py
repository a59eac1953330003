"""Explanations: of trees against LightGBM's pred_contrib with the same settings, and of the auto model for one row."""

import statistics
import sys

import lightgbm
import numpy
from shared import CORES, as_npz, judge, timed

from harness import Server

ROWS, EXPLAINED_ROWS, COLUMNS, TREES, ROUNDS = 20_000, 500, 20, 300, 3
MODEL = {"type": "trees", "learning_rate": 0.05, "max_leaves": 31, "bins": 255, "min_leaf_rows": 20}
THEIRS = {"objective": "binary", "learning_rate": 0.05, "num_leaves": 31, "num_threads": CORES, "verbose": -1}


def upload(server: Server, x: numpy.ndarray, **others: numpy.ndarray) -> str:
    return server.upload(as_npz(**{f"x{i}": x[:, i] for i in range(COLUMNS)}, **others))["id"]


def race_trees(server: Server, spec: dict, x: numpy.ndarray, y: numpy.ndarray) -> bool:
    job = server.train({**spec, "model": MODEL, "validation": {"fraction": 0}, "training": {"epochs": TREES}})
    booster, some = lightgbm.train(THEIRS, lightgbm.Dataset(x, y), TREES), x[:EXPLAINED_ROWS]
    path, body = f"/v1/models/{job['id']}/predict?explain=true", {"dataset": upload(server, some)}
    ratios = []
    for _ in range(ROUNDS):
        ours, reply = timed(server.request, "POST", path, body, {"Accept": "text/csv"})
        assert reply.status == 200, reply.text
        ratios.append(timed(lambda: booster.predict(some, pred_contrib=True))[0] / ours)
    print(f"{TREES} trees of 31 leaves: {1000 * ours / EXPLAINED_ROWS:.2f} ms a row")
    return judge("  LightGBM's time, over ours", ratios, at_least=2)


def time_auto_model(server: Server, spec: dict, x: numpy.ndarray) -> bool:
    job = server.train(spec)
    rows = [{f"x{i}": float(value) for i, value in enumerate(row)} for row in x[:21]]
    seconds = [timed(server.predict, job["id"], [row], "?explain=true")[0] for row in rows][1:]
    print("the auto model:", ", ".join(member["candidate"] for member in job["result"]["members"]))
    return judge("  ms for a request of one row", [1000 * statistics.median(seconds)], at_most=50)


def main() -> bool:
    generator = numpy.random.default_rng(0)
    x = generator.standard_normal((ROWS, COLUMNS), numpy.float32)
    y = (numpy.sin(2 * x[:, :8]).sum(1) + x[:, 8] * x[:, 9] + generator.standard_normal(ROWS) > 0).astype(numpy.int8)
    server = Server()
    try:
        spec = {"dataset": upload(server, x, y=y), "target": "y"}
        return not all([race_trees(server, spec, x, y), time_auto_model(server, spec, x)])
    finally:
        server.close()


if __name__ == "__main__":
    sys.exit(main())
