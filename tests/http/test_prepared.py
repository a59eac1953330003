"""The file in which a submission leaves a large job's split and encoders. It saves time, and changes nothing."""

import random

from harness import ServiceTest, endless_job, moons, network, to_csv


def table():
    draws = random.Random(2)
    rows = [{f"x{i}": round(draws.gauss(0, i + 1), 2) for i in range(40)} for _ in range(5200)]
    return to_csv([{**row, "kind": draws.choice("abc"), "y": row["x0"] + draws.random()} for row in rows])


class PreparedFile(ServiceTest):
    def test_a_job_ends_the_same_with_it_without_it_and_with_a_damaged_one(self):
        server = self.server
        spec = {
            "dataset": server.upload(table())["id"],
            "target": "y",
            "model": network(4, 1),
            "validation": {"folds": 2},
            "training": {"epochs": 1},
        }
        cores = server.get("/v1/system")["workers"]["cores"]
        blocker = server.submit(endless_job(server.upload(moons())["id"], threads=cores, device="cpu"))
        server.worker_of(blocker)
        jobs = [server.submit(spec) for _ in range(3)]
        whole, missing, damaged = (server.data / "jobs" / job / "prepared" for job in jobs)
        missing.unlink()
        damaged.write_bytes(whole.read_bytes()[:-500] + bytes(500))
        server.post(f"/v1/jobs/{blocker}/cancel")

        first, *others = map(server.wait, jobs)
        for job in others:
            self.assertEqual(job["result"]["validation"], first["result"]["validation"])
            self.assertEqual(server.variables(job["model"]), server.variables(first["model"]))
