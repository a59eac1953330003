"""A job's planned memory against its worker's peak."""

import json
import os
import random
import subprocess
from pathlib import Path

from harness import SANITIZER, TRAIND, ServiceTest, eventually, network, to_csv

ONE_EPOCH = {"target": "y", "threads": 1, "training": {"epochs": 1}}


def table(columns, rows, cell):
    draws = random.Random(1)
    return to_csv([{"y": draws.random(), **{f"c{i}": cell(draws) for i in range(columns)}} for _ in range(rows)])


def number(draws):
    return round(draws.random(), 2)


class Plans(ServiceTest):
    def peak_of(self, spec):
        """Runs the job's task in a worker of our own, as only a parent learns a process's peak."""
        server, folder = self.start_server(), Path(self.temporary_folder())
        spec = {**spec, "dataset": server.upload(spec["dataset"])["id"]}
        planned = server.post("/v1/jobs/validate", spec)["memory_bytes"]
        with server.held_job(spec) as job:
            task_file = eventually(Path(f"/proc/{server.worker_of(job)}/cmdline").read_text).split("\0")[2]
            task = json.loads(Path(task_file).read_text())
            server.kill()
        (folder / "task").write_text(json.dumps({**task, "folder": str(folder / "job"), "scratch": str(folder)}))
        with subprocess.Popen([TRAIND, "worker", folder / "task"], stdout=subprocess.PIPE) as worker:
            *_, last_event = worker.stdout
            usage = os.wait4(worker.pid, 0)[2]
        self.assertEqual(json.loads(last_event)["event"], "done")
        return planned, usage.ru_maxrss * 1024

    def check(self, content, **spec):
        planned, peak = self.peak_of({"dataset": content, **ONE_EPOCH, **spec})
        if not SANITIZER:  # which takes memory of its own
            self.assertTrue(peak / 1.5 < planned < peak * 1.5, f"{planned} bytes were planned, and {peak} taken")

    def test_many_columns(self):
        self.check(table(8000, 30, number), model=network(8, 1))

    def test_many_levels(self):
        self.check(table(4000, 60, lambda draws: draws.choice("abcde")), model="linear")

    def test_many_folds_of_many_layers(self):
        self.check(table(3, 120, number), model=network(*[4] * 200, 1), validation={"folds": 10 if SANITIZER else 60})

    def test_many_weights(self):
        self.check(table(3, 100, number), model=network(2000, 2000, 1))
