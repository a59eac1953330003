"""The auto model's blend of candidates: its weights, its spec, its threads, and what can be done with its model."""

import math
import random

from modelling import ModellingTest


def table(count, seed=0):
    generator = random.Random(seed)
    rows = [{name: round(generator.gauss(0, 1), 3) for name in "abc"} for _ in range(count)]
    for row in rows:
        row["y"] = round(math.sin(row["a"] + row["b"]) + (row["c"] > 0.3) + generator.gauss(0, 0.2), 3)
        row["sign"] = "up" if row["y"] > 0.4 else "down"
    return rows


PAIR = ["sparse", "selective"]
PINNED = {"type": "auto", "candidates": PAIR, "weights": [1, 3]}
MIXED = {"type": "auto", "candidates": ["symmetric", "selective"], "weights": [3, 1]}


class Blends(ModellingTest):
    rows = table(120)
    probes = table(5, seed=1)

    def spec(self, **changes):
        brief = {"training": {"epochs": 6}, "validation": {"folds": 2}, "threads": 1}
        return super().spec(**{"target": "y", "features": list("abc"), **brief, **changes})

    def values(self, job):
        reply = self.server.post(f"/v1/models/{job['id']}/predict", {"rows": self.probes})
        return [each.get("value") or each["probabilities"]["up"] for each in reply["predictions"]]

    def test_a_blend_is_the_weighted_mean_of_its_members(self):
        job = self.train(model=PINNED)
        members = [(each["candidate"], each["type"], each["weight"]) for each in job["result"]["members"]]
        self.assertEqual(members, [("selective", "network", 0.75), ("sparse", "network", 0.25)])
        alone = [self.values(self.train(model={"type": "auto", "candidates": [name]})) for name in PAIR]
        for blended, sparse, selective in zip(self.values(job), *alone):
            self.assertAlmostEqual(blended, 0.25 * sparse + 0.75 * selective, 5)

    def test_the_finished_spec_trains_the_same_blend_without_a_comparison(self):
        for target in ("y", "sign"):
            job = self.train(target=target, model={"type": "auto", "effort": "quick"}, training={"epochs": 12})
            result = job["result"]
            self.assertAlmostEqual(sum(member["weight"] for member in result["members"]), 1)
            self.assertEqual(result["candidate"], result["members"][0]["candidate"])
            best = min(candidate["loss"] for candidate in result["candidates"])
            self.assertLess(result.get("uncorrected", result["validation"])["loss"], 1.1 * best)
            again = self.server.train(job["spec"])
            self.assertEqual((again["spec"], self.values(again)), (job["spec"], self.values(job)))
            self.assertNotIn("candidates", again["result"])

    def test_fits_side_by_side_give_the_same_model_and_history(self):
        self.assertEqual(self.validate(model=PINNED, threads=2)["spec"]["threads_per_fit"], 1)
        jobs = [self.train(model=PINNED, threads=threads) for threads in (1, 2)]
        self.assertEqual(*map(self.variables, jobs))
        histories = [[{**epoch, "seconds": 0} for epoch in self.metrics(job)["epochs"]] for job in jobs]
        self.assertEqual(*histories)
        rounds = [(epoch["candidate"], epoch["fold"]) for epoch in histories[1] if epoch["epoch"] == 1]
        self.assertEqual(rounds, [(name, fold) for name in PAIR for fold in (1, 2)])
        last = [jobs[1]["progress"][key] for key in ("candidate", "fold", "step")]
        self.assertEqual(last, ["selective", 2, histories[1][-1]["step"]])

    def test_it_resumes_to_the_same_bits_when_later_fits_ended_first(self):
        server = self.start_server("--cores", "2")
        spec = self.spec(dataset=server.upload(self.rows)["id"], threads=2)
        spec["model"] = {"type": "auto", "candidates": PAIR}
        spec["training"] = {"epochs": 3, "checkpoint_seconds": 0}
        expected = server.train(spec)
        with server.held_job(spec, "round_1/model.safetensors") as job:
            server.freeze_worker(job, "round_1/checkpoint", "round_4/record")
            server.kill()
        server.start()
        self.assertEqual(server.wait(job)["result"], expected["result"])
        self.assertEqual(server.variables(job), server.variables(expected["id"]))
        self.assertEqual(server.epochs(job), server.epochs(expected["id"]))

    def test_a_refit_trains_every_member_again(self):
        job = self.train(model=PINNED, validation={"fraction": 0.25, "refit": True})
        refitted = {epoch["candidate"] for epoch in self.metrics(job)["epochs"] if epoch.get("refit")}
        self.assertEqual((job["result"]["refit"]["rows"], refitted), (120, set(PAIR)))
        self.assertEqual(self.server.get(f"/v1/models/{job['id']}")["type"], "ensemble")

    def test_a_warm_start_goes_on_from_every_member(self):
        first = self.train(target="sign", model=PINNED)
        later = {"target": "sign", "dataset": self.upload(table(200, seed=2)), "init": {"from": first["id"]}}
        self.assertEqual(self.values(self.train(**later, training={"epochs": 0})), self.values(first))
        further = self.train(**later)
        self.assertEqual([member["weight"] for member in further["result"]["members"]], [0.75, 0.25])
        self.assertNotEqual(self.values(further), self.values(first))
        steered = self.train(**later, optimizer={"type": "sgd"})
        self.assertEqual(len(steered["result"]["members"]), 1)
        self.assertIn("members_left_out", [warning["code"] for warning in steered["warnings"]])

    def test_settings_for_networks_leave_the_trees_alone(self):
        job = self.train(model=MIXED, dtype="float64", training={"epochs": 3, "shuffle": False})
        self.assertEqual([member["type"] for member in job["result"]["members"]], ["trees", "network"])
        self.assertEqual(self.values(self.server.train(job["spec"])), self.values(job))

    def test_another_target_goes_on_from_the_network(self):
        dataset = self.upload([{**row, "z": 2 * row["y"]} for row in self.rows])
        job = self.train(dataset=dataset, target="z", init={"from": self.train(model=MIXED)["id"]})
        self.assertEqual([member["type"] for member in job["result"]["members"]], ["network"])
        self.assertIn("members_left_out", [warning["code"] for warning in job["warnings"]])

    def test_a_blend_is_compared_with_the_live_model_on_rows_that_are_new_to_both(self):
        publish = {"name": "blended", "if_better": "rmse"}
        self.train(model=PINNED, publish=publish, training={"epochs": 1})
        grown = self.upload(self.rows + table(200, seed=3))
        verdict = self.train(model=PINNED, publish=publish, dataset=grown, training={"epochs": 8})["result"]["publish"]
        self.assertEqual(verdict["version"], 2)
        self.assertIn("200 of the 320", verdict["detail"])

    def test_the_time_limit_leaves_a_model(self):
        job = self.train(model={**PINNED, "weights": None}, threads=2, max_runtime_seconds=1e-6)
        self.assertEqual(job["result"]["stop_reason"], "time_limit")
        self.assertIn("unfinished_folds", [warning["code"] for warning in job["warnings"]])
        self.assertEqual(len(self.values(job)), len(self.probes))

    def test_mistakes(self):
        self.assert_refused("/model/weights", model={**PINNED, "weights": [1]})
        self.assert_refused("/model/weights/0", model={**PINNED, "weights": [0, 1]})
        self.assert_refused("/model/effort", model={"type": "auto", "effort": "great"})
        self.assert_refused("/threads_per_fit", threads=1, threads_per_fit=2)
