"""Horizontal federation between services: its AUC against the same model on the pooled rows, and what masks cost.

Every party is a service on this machine, so they share its cores. A round's time is the median of a job's rounds, and
the two aggregations alternate.
"""

import argparse
import contextlib
import statistics
import sys

import numpy
from shared import as_npz, judge

from harness import Server
from modelling import dense, graph
from parties import Share

PARTIES = 5
MILLION_WEIGHTS = graph(dense(1000, "relu"), dense(900, "relu"), dense(1))


def made_up(generator: numpy.random.Generator, rows: int, width: int, shift: float = 0) -> dict[str, numpy.ndarray]:
    """Each party's rows lie elsewhere, by `shift`, and so have another share of each class."""
    x = (generator.normal(size=(rows, width)) + shift).astype("float32")
    logit = 1.5 * x[:, 0] - x[:, 1] + x[:, 2] * x[:, 3] + numpy.abs(x[:, 4]) - 1
    return {"x": x, "y": (generator.random(rows) < 1 / (1 + numpy.exp(-logit))).astype("uint8")}


def join(tables: list[dict[str, numpy.ndarray]]) -> bytes:
    return as_npz(**{name: numpy.concatenate([table[name] for table in tables]) for name in "xy"})


def share(parties: list[Server], tables: list[dict[str, numpy.ndarray]]) -> list[dict]:
    return [
        Share(party, as_npz(**table), aggregations=["masked", "plain"]).link for party, table in zip(parties, tables)
    ]


def compare_auc(coordinator: Server, parties: list[Server], seeds: int) -> bool:
    gaps = {"linear": [], "network": []}
    for seed in range(seeds):
        generator, shifts = numpy.random.default_rng(seed), numpy.linspace(-0.5, 0.5, PARTIES)
        tables = [made_up(generator, 1000 * (1 + place), 10, shift) for place, shift in enumerate(shifts)]
        test = coordinator.upload(join([made_up(generator, 4000, 10, shift) for shift in shifts]))["id"]
        sources = (
            {"federated": {"parties": share(parties, tables)}},
            {"dataset": coordinator.upload(join(tables))["id"]},
        )
        for name, model in [("linear", "linear"), ("network", graph(dense(64, "relu"), dense(1)))]:
            jobs = [
                coordinator.train({"target": "y", "model": model, "threads": 1, "seed": seed, **source})
                for source in sources
            ]
            ours, pooled = (
                coordinator.post(f"/v1/models/{job['id']}/evaluate", {"dataset": test})["metrics"]["auc"]
                for job in jobs
            )
            gaps[name].append(ours - pooled)
    return all(
        [judge(f"{name}: AUC less that of the pooled rows", found, at_least=-0.01) for name, found in gaps.items()]
    )


def round_seconds(coordinator: Server, links: list[dict], aggregation: str, rounds: int) -> float:
    spec = {"target": "y", "model": MILLION_WEIGHTS, "optimizer": "adam", "threads": 1, "validation": {"fraction": 0}}
    spec |= {
        "training": {"epochs": rounds, "batch_size": 128},
        "federated": {"parties": links, "aggregation": aggregation},
    }
    epochs = coordinator.get(f"/v1/jobs/{coordinator.train(spec)['id']}/metrics")["epochs"]
    return statistics.median(epoch["seconds"] for epoch in epochs[1:])


def compare_time(coordinator: Server, parties: list[Server], rows: int, options: argparse.Namespace) -> bool:
    generator = numpy.random.default_rng(0)
    links = share(parties, [made_up(generator, rows, 100) for _ in parties])
    pairs = [
        [round_seconds(coordinator, links, way, options.rounds) for way in ("masked", "plain")]
        for _ in range(options.pairs)
    ]
    plain = statistics.median(seconds for _, seconds in pairs)
    what = f"{rows} rows each, {plain:.3f} s a plain round: masked over plain"
    return judge(what, [masked / plain for masked, plain in pairs], at_most=1.5)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5, help="for the AUC; 0 leaves it out")
    parser.add_argument("--rows", type=int, nargs="*", default=[128, 2000], help="of each party, for the time")
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--pairs", type=int, default=3)
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        coordinator = stack.enter_context(contextlib.closing(Server("--party-allow=127.0.0.1")))
        parties = [stack.enter_context(contextlib.closing(Server())) for _ in range(PARTIES)]
        are_met = [compare_time(coordinator, parties, rows, options) for rows in options.rows]
        return not all([*are_met, options.seeds == 0 or compare_auc(coordinator, parties, options.seeds)])


if __name__ == "__main__":
    sys.exit(main())
