"""What a user waits for besides uploads, training and predictions: at a usual size, and at ten times that."""

import os
import shutil
import sqlite3
import statistics
import subprocess
import sys

import numpy
import polars
from shared import judge, timed

from harness import Server, network, traind

ROWS, TRIALS, JOBS, EXPLAINED_ROWS, ROUNDS = 30_000, 100, 10_000, 10, 3


def table(rows):
    generator = numpy.random.default_rng(rows)
    numbers = {f"n{index}": generator.normal(size=rows).round(3) for index in range(20)}
    levels = {f"c{index}": generator.choice([f"l{it}" for it in range(4 * 5**index)], rows) for index in range(4)}
    signal = numbers["n0"] * numbers["n1"] + numbers["n2"] + generator.normal(size=rows)
    return polars.DataFrame({**numbers, **levels, "y": numpy.where(signal > 0, "yes", "no")})


def add_finished_jobs(server, count):
    """Copies of the newest, written straight into the database, since training so many would take an hour."""
    server.stop()
    with sqlite3.connect(server.data / "traind.db") as database:
        kept = ", ".join(
            row[1] for row in database.execute("PRAGMA table_info(jobs)") if row[0] > 2 and row[1] != "model"
        )
        (newest,) = database.execute("SELECT max(serial) FROM jobs").fetchone()
        database.execute(
            f"WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < ?) "
            f"INSERT INTO jobs (id, name, {kept}) SELECT 'job_' || lower(hex(randomblob(10))), 'nightly ' || n, {kept} "
            f"FROM copies, jobs WHERE serial = ?",
            (count, newest),
        )
        database.execute(
            "INSERT INTO job_documents SELECT serial, NULL, '{}', '{}' FROM jobs WHERE serial > ?", (newest,)
        )
    database.close()
    server.start()


def requesting(server, *request):
    def send():
        seconds, response = timed(server.request, *request)
        assert response.status < 300, response.text
        return seconds

    return send


def submitting_sweep(server, job, trials):
    def submit():
        parameters = {"/model/learning_rate": {"log_uniform": [0.01, 0.3]}}
        seconds, sweep = timed(server.post, "/v1/sweeps", {"job": job, "parameters": parameters, "trials": trials})
        server.post(f"/v1/sweeps/{sweep['id']}/cancel")
        server.get(f"/v1/sweeps/{sweep['id']}?wait=60")
        server.delete(f"/v1/sweeps/{sweep['id']}")
        return seconds

    return submit


def copying(server, copy):
    """The seconds that `copy` takes to fill a new folder."""

    def run():
        folder = server.folder / "copy"
        os.sync()
        seconds, _ = timed(copy, folder)
        shutil.rmtree(folder)
        return seconds

    return run


def copy_and_hash(source, folder):
    """What a careful script does."""
    script = 'cp -r "$0" "$1" && sync -f "$1" && find "$1" -type f -exec openssl sha256 {} +'
    subprocess.run(["sh", "-c", script, source, folder], check=True, capture_output=True)


def prepare(server, size):
    """Returns a function for each wait, which gives its seconds."""
    server.contract = None  # checking a reply against its schema takes longer than making it
    frame = table(ROWS * size)
    data = {"dataset": server.upload(frame.write_csv().encode())["id"], "target": "y"}
    trees = {**data, "model": {"type": "trees", "max_leaves": 31}, "training": {"epochs": 100}}
    forest = server.train(trees)["id"]
    wide = server.train({**data, "model": network(128 * size, 64, 1), "training": {"epochs": 1}})["id"]
    add_finished_jobs(server, JOBS * size)
    explained = {"rows": frame.head(EXPLAINED_ROWS * size).to_dicts()}
    return {
        "a page of rows": requesting(
            server, "GET", f"/v1/datasets/{data['dataset']}/rows?offset=20000&limit={100 * size}"
        ),
        "validating the auto model": requesting(server, "POST", "/v1/jobs/validate", data),
        "submitting a sweep": submitting_sweep(server, trees, TRIALS * size),
        "evaluating trees": requesting(server, "POST", f"/v1/models/{forest}/evaluate", {"dataset": data["dataset"]}),
        "explaining a network": requesting(server, "POST", f"/v1/models/{wide}/predict?explain=true", explained),
        "curves": requesting(server, "GET", f"/v1/jobs/{forest}/curves"),
        "held-out rows as CSV": requesting(
            server, "GET", f"/v1/jobs/{forest}/predictions", None, {"Accept": "text/csv"}
        ),
        "exporting ONNX": requesting(server, "GET", f"/v1/models/{wide}/model.onnx"),
        "searching jobs in vain": requesting(server, "GET", "/v1/jobs?q=absent&spec=false"),
        "a restart": lambda: timed(server.restart)[0],
        "a backup": copying(server, lambda it: traind("backup", it, "--data-dir", server.data).check_returncode()),
    }


def main():
    servers = [Server("--log-level=warning"), Server("--log-level=warning")]
    try:
        usual, large = prepare(servers[0], 1), prepare(servers[1], 10)
        for name in usual:
            pairs = [(usual[name](), large[name]()) for _ in range(ROUNDS + 1)][1:]
            small, big = (1000 * statistics.median(times) for times in zip(*pairs))
            judge(f"{name}: {small:.3g} and {big:.4g} ms; the second over the first", [b / a for a, b in pairs])
        script = copying(servers[1], lambda it: copy_and_hash(servers[1].data, it))
        ratios = [script() / large["a backup"]() for _ in range(ROUNDS)]
        return not judge("a backup, speed over copying, syncing and hashing", ratios)
    finally:
        for server in servers:
            server.close()


if __name__ == "__main__":
    sys.exit(main())
