"""A vertical logistic regression of 10,000 rows and 30 columns, whose two services share this machine's cores.

It is timed from the job's POST to its end, and its AUC is compared with that of the same model on the joined rows. The
columns are correlated, within a side and between the two, as that takes more passes.
"""

import sys

import numpy
from shared import judge, timed

from harness import Server
from parties import Share

ROWS, TEST_ROWS, COLUMNS = 10_000, 3_000, 30


def make_rows() -> list[dict]:
    generator = numpy.random.default_rng(0)
    count = ROWS + TEST_ROWS
    x = generator.normal(size=(count, 5)) @ generator.normal(size=(5, COLUMNS)) / 2
    x += generator.normal(size=x.shape)
    y = generator.logistic(size=count) < x @ generator.normal(0, 0.3, COLUMNS)
    return [{"id": f"k{i}", "y": int(y[i]), **{f"x{k}": v for k, v in enumerate(x[i].round(4))}} for i in range(count)]


def pick(rows: list[dict], names: list[str]) -> list[dict]:
    return [{name: row[name] for name in names} for row in rows]


def measure(coordinator: Server, party: Server) -> bool:
    rows, names = make_rows(), [f"x{k}" for k in range(COLUMNS)]
    own, theirs = ["id", "y", *names[: COLUMNS // 2]], ["id", *names[COLUMNS // 2 :]]
    link = Share(party, pick(rows[::-1], theirs), modes=["vertical"]).link
    spec = {"target": "y", "model": {"type": "linear"}}
    federated = {"mode": "vertical", "key": "id", "parties": [link]}
    dataset = coordinator.upload(pick(rows[:ROWS], own))["id"]
    seconds, job = timed(coordinator.train, {**spec, "dataset": dataset, "federated": federated})
    pooled = coordinator.train({**spec, "dataset": coordinator.upload(rows[:ROWS])["id"]})
    held = {"dataset": coordinator.upload(rows[ROWS:])["id"]}
    found, expected = (
        coordinator.post(f"/v1/models/{each['id']}/evaluate", held)["metrics"]["auc"] for each in (job, pooled)
    )
    one_row, _ = timed(coordinator.predict, job["id"], pick(rows[:1], own))
    print(
        f"{job['result']['epochs']} passes; AUC {found:.5f}, and {expected:.5f} pooled; a prediction in {one_row:.3f} s"
    )
    return all([judge("seconds", [seconds], at_most=60), judge("AUC lost", [expected - found], at_most=0.003)])


servers = Server("--party-allow=127.0.0.1"), Server()
try:
    sys.exit(not measure(*servers))
finally:
    for server in servers:
        server.close()
