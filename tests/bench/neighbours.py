"""A job on every core against the same job on one thread, while other processes keep cores busy.

`neighbours.py WORKLOAD...` picks some. The neighbours are loops, which end with the benchmark.
"""

import contextlib
import math
import subprocess
import sys
from collections.abc import Iterator

import numpy
from shared import CORES, as_npz, judge, timed
from shared.workloads import WORKLOADS

from harness import Server

ROUNDS, SECONDS, FLOOR = 5, 0.8, 0.9
NETWORKS = ["tabular", "mlp", "resnet", "lstm", "logistic"]
OTHERS = {
    "trees": (100_000, 40, {"type": "trees", "max_leaves": 63}, {"epochs": 20}),
    "gp": (10_240, 8, {"type": "gp", "inducing_points": 128}, {"epochs": 2, "batch_size": 512}),
}
# It ends by itself if this process is killed.
LOOP = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(100_000))"


@contextlib.contextmanager
def busy_neighbours(count: int) -> Iterator[None]:
    loops = [subprocess.Popen([sys.executable, "-c", LOOP]) for _ in range(count)]
    try:
        yield
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()


def short_job(server: Server, name: str) -> dict:
    if name in NETWORKS:
        return WORKLOADS[name].spec(server.upload(as_npz(**WORKLOADS[name].arrays()))["id"], 2, 1)
    rows, columns, model, training = OTHERS[name]
    x = numpy.random.default_rng(0).standard_normal((rows, columns), numpy.float32)
    dataset = server.upload(as_npz(x=x, y=numpy.sin(2 * x[:, :8]).sum(1)))["id"]
    spec = {"dataset": dataset, "target": "y", "model": model, "training": training}
    return {**spec, "validation": {"fraction": 0}, "threads": 1}


def race(server: Server, name: str) -> bool:
    alone = short_job(server, name)
    epoch_seconds = server.get(f"/v1/jobs/{server.train(alone)['id']}/metrics")["epochs"][-1]["seconds"]
    alone["training"] = {**alone["training"], "epochs": math.ceil(SECONDS / epoch_seconds)}
    shared = {**alone, "threads": CORES}
    with busy_neighbours(CORES // 2):
        ratios = [timed(server.train, alone)[0] / timed(server.train, shared)[0] for _ in range(ROUNDS)]
    return judge(f"{name}: speed on {CORES} threads over that on one, with half the cores busy", ratios, at_least=FLOOR)


def main() -> bool:
    server = Server()
    try:
        return not all([race(server, name) for name in sys.argv[1:] or [*NETWORKS, *OTHERS]])
    finally:
        server.close()


if __name__ == "__main__":
    sys.exit(main())
