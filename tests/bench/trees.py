"""Boosted trees against LightGBM with the same settings, and how they scale with the rows.

We are timed from the POST to the end of the job, and LightGBM from an array to a model, so both times include binning.
`trees.py SHARE` runs it on that share of the rows.
"""

import sys

import lightgbm
import numpy
from shared import CORES, as_npz, judge, peak_worker_megabytes, timed

from harness import Server

SHARE = float(sys.argv[1]) if len(sys.argv) > 1 else 1
ROWS, TEST_ROWS, COLUMNS, TREES, ROUNDS = int(300_000 * SHARE), 20_000, 40, 200, 3
LONG_ROWS, LONG_COLUMNS, LONG_TREES = int(10_000_000 * SHARE), 50, 30
MODEL = {"type": "trees", "learning_rate": 0.1, "max_leaves": 63, "bins": 255, "min_leaf_rows": 20}
THEIRS = {"objective": "binary", "learning_rate": 0.1, "num_leaves": 63, "num_threads": CORES, "verbose": -1}


def make_rows(count: int, columns: int, seed: int) -> tuple[numpy.ndarray, numpy.ndarray]:
    generator = numpy.random.default_rng(seed)
    x = generator.standard_normal((count, columns), numpy.float32)
    signal = numpy.sin(2 * x[:, :8]).sum(1) + x[:, 8] * x[:, 9]
    return x, (signal + generator.standard_normal(count) > 0).astype(numpy.int8)


def upload(server: Server, x: numpy.ndarray, y: numpy.ndarray) -> str:
    return server.upload(as_npz(**{f"x{i}": x[:, i] for i in range(x.shape[1])}, y=y))["id"]


def job_for(dataset: str, trees: int) -> dict:
    spec = {"dataset": dataset, "target": "y", "model": MODEL, "threads": CORES}
    return {**spec, "validation": {"fraction": 0}, "training": {"epochs": trees}}


def race(server: Server) -> bool:
    (x, y), (test_x, test_y) = make_rows(ROWS, COLUMNS, 0), make_rows(TEST_ROWS, COLUMNS, 1)
    dataset, training, scoring = upload(server, x, y), [], []
    for _ in range(ROUNDS):
        ours, job = timed(server.train, job_for(dataset, TREES))
        theirs, booster = timed(lambda: lightgbm.train(THEIRS, lightgbm.Dataset(x, y), TREES))
        evaluate = f"/v1/models/{job['id']}/evaluate"
        our_scoring = timed(server.post, evaluate, {"dataset": dataset})[0]
        training.append(theirs / ours)
        scoring.append(timed(booster.predict, x)[0] / our_scoring)
    loss = server.post(evaluate, {"dataset": upload(server, test_x, test_y)})["metrics"]["log_loss"]
    their_loss = -numpy.log(abs(1 - test_y - booster.predict(test_x))).mean()
    print(
        f"{ROWS:,} × {COLUMNS}, {TREES} trees of 63 leaves: we train in {ours:.2f} s and score in {our_scoring:.3f} s"
    )
    return all(
        [
            judge("  our log loss on other rows, over LightGBM's", [loss / their_loss], at_most=1.01),
            judge("  LightGBM's time to train, over ours", training, at_least=2.5),
            judge("  its time to predict, over ours to predict and score", scoring, at_least=5),
        ]
    )


def scale(server: Server) -> bool:
    x, y = make_rows(LONG_ROWS, LONG_COLUMNS, 2)
    short, long = (job_for(upload(server, x[:rows], y[:rows]), LONG_TREES) for rows in (LONG_ROWS // 10, LONG_ROWS))
    del x, y
    times = [(timed(server.train, short)[0], timed(server.train, long)[0]) for _ in range(ROUNDS)]
    megabytes = peak_worker_megabytes(server, long)
    print(f"{LONG_ROWS:,} × {LONG_COLUMNS}, {LONG_TREES} trees: {times[-1][1]:.1f} s")
    return all(
        [
            judge("  its time over that of a tenth of the rows", [b / a for a, b in times], at_most=12),
            judge("  GB beyond the mapped file", [megabytes * 2**20 / 1e9], at_most=1.5),
        ]
    )


def main() -> bool:
    server = Server()
    try:
        return not all([race(server), scale(server)])
    finally:
        server.close()


if __name__ == "__main__":
    sys.exit(main())
