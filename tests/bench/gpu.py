"""Training on a GPU through the service, against PyTorch at its best on the same GPU; and small jobs that share it.

Each side takes the faster of TF32 and bf16, and is timed while it runs, after its warm-up. Rounds alternate. It exits
with 1 if a result is wrong or a job fails, and else with 3 if a median misses its floor.
"""

import argparse
import math
import statistics
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from shared import as_npz, judge, timed
from shared.gpu_peer import peer_rates
from shared.minilm import TextWorkload
from shared.workloads import WORKLOADS, Workload, dense, lstm, resnet

from harness import Server, eventually

MET, WRONG, MISSED = 0, 1, 3
PRECISIONS = {"tf32": {"tf32": True, "bf16": False}, "bf16": {"tf32": True, "bf16": True}}
ENDLESS_EPOCHS, JOBS_AT_ONCE = 100000, 8
# How far the first epoch's loss in bf16 may be from that in TF32.
LOSS_TOLERANCE = 0.2

# Each with its floor and its goal. The ResNet-18 is the form for 32×32 pictures.
SMALL, USUAL = (1.5, 3), (1, 1.5)
RACES = {
    "tabular": (WORKLOADS["tabular"], SMALL),
    "mlp": (WORKLOADS["mlp"], SMALL),
    "logistic": (WORKLOADS["logistic"], SMALL),
    "resnet18": (Workload((32, 32, 3), resnet(64, 64, 128, 128, 256, 256, 512, 512), 256, 32, "nesterov"), USUAL),
    "wide": (Workload((1024,), dense(4096, 4096, 4096, 10), 2048, 16), USUAL),
    "lstm256": (Workload((64, 64), lstm(256), 128, 32), USUAL),
    "minilm": (TextWorkload(), USUAL),
    "cnn": (replace(WORKLOADS["cnn"], batches=64), USUAL),
    "cnn512": (replace(WORKLOADS["cnn"], batch=512, batches=32), USUAL),
    "resnet": (replace(WORKLOADS["resnet"], batches=64), USUAL),
    "lstm": (replace(WORKLOADS["lstm"], batches=64), USUAL),
    "lstm512": (Workload((128, 64), lstm(512), 256, 16), USUAL),
}


def shrunk(workload):
    """The same layers with next to nothing in them."""
    if isinstance(workload, TextWorkload):
        return TextWorkload(width=8, blocks=1, heads=2, pieces=20, tokens=8, batch=4, batches=5)
    layers = [{**it, **{key: min(it[key], 4) for key in ("units", "filters") if key in it}} for it in workload.layers]
    shape = tuple(min(side, 8) for side in workload.shape)
    return replace(workload, shape=shape, layers=layers, batch=4, batches=3)


def upload(server, workload, arrays, epochs):
    """Returns the spec."""
    if isinstance(workload, TextWorkload):
        spec = workload.upload(server, arrays, epochs)
    else:
        spec = workload.spec(server.upload(as_npz(**arrays))["id"], epochs, 1)
    return {**spec, "device": "cuda", "dtype": "float32"}


def await_idle_gpu(server):
    eventually(lambda: server.get("/v1/system")["workers"]["busy"] == 0, "the workers to end")


def next_report(server, job, after):
    """The time at which a step past `after` is first reported, and that step."""
    step = server.wait_for_step(job, after + 1)["progress"]["step"]
    return time.perf_counter(), step


def run_ours(server, spec, workload, seconds):
    """The rows a second from the second epoch on, with all that a job does between its steps; and the first's loss."""
    job = server.submit(spec)
    try:
        began, first = next_report(server, job, workload.batches)
        time.sleep(seconds)
        ended, last = next_report(server, job, server.job(job)["progress"]["step"])
        loss = server.get(f"/v1/jobs/{job}/metrics")["epochs"][0]["train"]["loss"]
    finally:
        server.request("POST", f"/v1/jobs/{job}/cancel")
        await_idle_gpu(server)
    return (last - first) * workload.batch / (ended - began), loss


def describe(rounds):
    return ", ".join(f"{statistics.median(it[name] for it in rounds):,.0f} in {name}" for name in PRECISIONS)


def race(server, name, options):
    workload, (floor, goal) = RACES[name]
    workload = shrunk(workload) if options.tiny else workload
    arrays = workload.arrays()
    spec, peers = upload(server, workload, arrays, ENDLESS_EPOCHS), peer_rates(workload, arrays)
    ours, theirs, losses = [], [], {precision: set() for precision in PRECISIONS}
    for _ in range(options.rounds):
        ours.append({})
        for precision, fields in PRECISIONS.items():
            ours[-1][precision], loss = run_ours(server, {**spec, **fields}, workload, 2 * options.seconds)
            losses[precision].add(loss)
        theirs.append({precision: rate(options.seconds) for precision, rate in peers.items()})
    print(f"{name}, in rows a second: {describe(ours)}; PyTorch {describe(theirs)}")
    ratios = [max(a.values()) / max(b.values()) for a, b in zip(ours, theirs, strict=True)]
    is_met = judge(f"  speed over PyTorch's best (goal {goal})", ratios, at_least=floor)
    assert all(len(it) == 1 for it in losses.values()), f"one spec gave several losses: {losses}"
    assert math.isclose(*losses["tf32"], *losses["bf16"], rel_tol=LOSS_TOLERANCE), f"the losses disagree: {losses}"
    return is_met


def race_sharing(what, in_turn, at_once, options, floor=None):
    """Both return their jobs, whose results must be the same."""
    ratios = []
    for _ in range(options.rounds):
        (slow, expected), (fast, jobs) = timed(in_turn), timed(at_once)
        assert all(job["result"] == expected[0]["result"] for job in jobs), "sharing the GPU has changed a result"
        ratios.append(slow / fast)
    print(f"{what}: {slow:.2f} s one after another, and {fast:.2f} s at once")
    return judge("  speed at once", ratios, at_least=floor)


def table_job(server, options, batches):
    """A network on a short table, which is validated after each of its epochs."""
    workload = shrunk(WORKLOADS["tabular"]) if options.tiny else replace(WORKLOADS["tabular"], batches=batches)
    spec = upload(server, workload, workload.arrays(), 2 if options.tiny else 40)
    return {**spec, "validation": {"fraction": 0.2}}


def race_jobs(server, what, spec, options, floor=None):
    def at_once():
        with ThreadPoolExecutor(JOBS_AT_ONCE) as pool:
            return list(pool.map(server.train, [spec] * JOBS_AT_ONCE))

    server.train(spec)  # renews the survey of the GPUs, which neither side should pay for
    return race_sharing(what, lambda: [server.train(spec) for _ in range(JOBS_AT_ONCE)], at_once, options, floor)


def small_jobs(server, options):
    return race_jobs(server, "eight small jobs (goal 6)", table_job(server, options, 64), options, floor=3)


def longer_jobs(server, options):
    """Their steps take longer than their start. Processes take turns on a GPU, so only MPS can do much for these."""
    return race_jobs(server, "eight jobs of 16,000 steps", table_job(server, options, 512), options)


def folds(server, options):
    spec = {**table_job(server, options, 256), "validation": {"folds": 2 if options.tiny else JOBS_AT_ONCE}}
    in_turn, at_once = (lambda it=it: [server.train({**spec, "threads": it})] for it in (1, JOBS_AT_ONCE))
    return race_sharing("eight folds", in_turn, at_once, options)


SHARING = {"small_jobs": small_jobs, "folds": folds, "longer_jobs": longer_jobs}


def verdict_of(server, name, options):
    try:
        is_met = SHARING[name](server, options) if name in SHARING else race(server, name, options)
    except AssertionError:
        print(f"{name}: WRONG: {traceback.format_exc(limit=-2)}")
        return WRONG
    except RuntimeError:
        print(f"{name}: MISSED, as PyTorch has failed: {traceback.format_exc(limit=-2)}")
        return MISSED
    return MET if is_met else MISSED


def main():
    names = [*SHARING, *RACES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"by default all: {', '.join(names)}")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1, help="for which PyTorch is timed; we are for twice that")
    parser.add_argument("--tiny", action="store_true", help="only tries the plumbing, as on the stand-in")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(names):
        parser.error(f"there is no workload {unknown.pop()}")
    server = Server()
    server.contract = None  # checking a reply against its schema takes longer than making it
    try:
        gpu = server.get("/v1/system")["devices"][1]
        if not gpu["available"]:
            return f"This needs a GPU, and {gpu['reason']}."
        print(gpu["model"])
        verdicts = {verdict_of(server, name, options) for name in options.workloads or names}
        return WRONG if WRONG in verdicts else max(verdicts)
    finally:
        server.close()


if __name__ == "__main__":
    sys.exit(main())
