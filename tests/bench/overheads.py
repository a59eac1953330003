"""What the service costs beyond the arithmetic: when idle, for a tiny job, for more rows, and for two jobs at once."""

import dataclasses
import subprocess
import sys

from shared import CORES, as_npz, judge, peak_worker_megabytes, resident_megabytes, timed
from shared.workloads import WORKLOADS, Workload, dense

from harness import Server

ROUNDS = 5
TINY = Workload((8,), dense(16, 2), 32, 8)
TINY_IN_PYTORCH = """
import torch
x, y = torch.rand(256, 8), torch.arange(256) % 2
model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.ReLU(), torch.nn.Linear(16, 2))
optimizer = torch.optim.AdamW(model.parameters())
for inputs, labels in 5 * list(zip(x.split(32), y.split(32))):
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model(inputs), labels).backward()
    optimizer.step()
"""


def spec_for(server, workload, epochs, threads=CORES, shuffle=False):
    spec = workload.spec(server.upload(as_npz(**workload.arrays()))["id"], epochs, threads)
    spec["training"]["shuffle"] = shuffle
    return spec


def time_ratios(action, reference):
    return [timed(action)[0] / timed(reference)[0] for _ in range(ROUNDS)]


def idle(server):
    return judge("idle service, MB", [resident_megabytes(server.process.pid, server.data)], at_most=30)


def tiny_job(server):
    spec = spec_for(server, TINY, 5)
    print(f"a tiny job takes {1000 * min(timed(server.train, spec)[0] for _ in range(3)):.0f} ms")
    cold_script = [sys.executable, "-c", TINY_IN_PYTORCH]
    ratios = time_ratios(lambda: server.train(spec), lambda: subprocess.run(cold_script, check=True))
    return judge("  time over a cold PyTorch script's", ratios, at_most=1 / 20)


def more_rows(server):
    few, many = (dataclasses.replace(WORKLOADS["tabular"], batches=batches) for batches in (2048, 20480))
    small, large = (spec_for(server, workload, 2, shuffle=True) for workload in (few, many))
    ratios = time_ratios(lambda: server.train(large), lambda: server.train(small))
    is_linear = judge("ten times the rows, time", ratios, at_most=11)
    growth = peak_worker_megabytes(server, large) - peak_worker_megabytes(server, small)
    index = 4 * (many.rows - few.rows) / 2**20
    return judge("  more memory, over the shuffle's larger index", [growth / index], at_most=1.1) and is_linear


def shuffling_and_validation(server):
    """A validation row needs the forward pass, which is two fifths of this model's arithmetic."""
    plain = spec_for(server, WORKLOADS["tabular"], 30)
    shuffled = {**plain, "training": {**plain["training"], "shuffle": True}}
    validated = {**plain, "validation": {"dataset": plain["dataset"]}}
    judge("shuffled, time", time_ratios(lambda: server.train(shuffled), lambda: server.train(plain)))
    ratios = time_ratios(lambda: server.train(validated), lambda: server.train(plain))
    return judge("validated on as many rows again, time", ratios, at_most=1.4)


def two_jobs(server):
    spec = spec_for(server, WORKLOADS["tabular"], 30, threads=max(1, CORES // 2))
    ratios = time_ratios(
        lambda: server.train(spec), lambda: list(map(server.wait, [server.submit(spec) for _ in "ab"]))
    )
    return judge("two jobs at once, over the sum of each alone on its share", ratios, at_least=0.9)


def main():
    server = Server()
    try:
        return not all([check(server) for check in (idle, tiny_job, more_rows, shuffling_and_validation, two_jobs)])
    finally:
        server.close()


if __name__ == "__main__":
    sys.exit(main())
