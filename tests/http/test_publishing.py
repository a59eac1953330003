"""Nightly retraining: fair comparisons, broken exports, honest change, refits and warm starts."""

import datetime
import math
import random
import shutil

from harness import ServiceTest, eventually, network, traind

LINEAR = {"type": "linear"}
BY_TIME = {"time_column": "joined"}
REFITTED = {**BY_TIME, "refit": True}


def customers(count, drift=0):
    """A table that grows at its end. With each thousand rows, the fee and its effect grow by `drift`."""
    generator = random.Random(0)

    def customer(index):
        shift, plan = drift * index / 1000, generator.choice(["monthly", "yearly", "lifetime"])
        months, fee = generator.randint(0, 72), round(generator.uniform(20, 120) * (1 + shift), 2)
        logit = 0.09 * (30 - months) + 0.015 * (1 + shift) * (fee - 70) + {"monthly": 1.5, "yearly": 0}.get(plan, -1.5)
        return {
            "joined": datetime.date(2021, 1, 1) + datetime.timedelta(index // 4),
            "months": months,
            "fee": fee,
            "plan": plan,
            "noise": round(generator.gauss(0, 1), 3),
            "left": "yes" if generator.random() < 1 / (1 + math.exp(-logit)) else "no",
            "spent": round(10 * months + 2 * fee + generator.gauss(0, 40), 2),
        }

    return [customer(index) for index in range(count)]


def tosses(count, order=0):
    """The first rows of a table with nothing to learn, in some order."""
    generator = random.Random(0)
    rows = [
        {**{name: round(generator.gauss(0, 1), 3) for name in "abcdefgh"}, "y": generator.choice(["heads", "tails"])}
        for _ in range(count)
    ]
    return random.Random(order).sample(rows, count)


def changed(rows, column, change):
    return [{**row, column: change(row[column])} for row in rows]


def without(rows, column):
    return [{name: value for name, value in row.items() if name != column} for row in rows]


def flipped(rows):
    return changed(rows, "left", {"yes": "no", "no": "yes"}.get)


def codes(job):
    return [warning["code"] for warning in job["warnings"]]


class NightlyTest(ServiceTest):
    def spec(self, rows, target="left", **changes):
        dataset = self.server.upload(without(rows, {"left": "spent", "spent": "left"}.get(target)))["id"]
        return {"dataset": dataset, "target": target, "model": LINEAR, **changes}

    def night(self, rows, validation=BY_TIME, metric="auc", **changes):
        """The outcome of an attempt to replace the live model, which is this test's own."""
        publish = {"name": self._testMethodName, "if_better": metric}
        self.job = self.server.train(self.spec(rows, validation=validation, publish=publish, **changes))
        return self.job["result"]["publish"]

    def assert_held_back(self, outcome, reason):
        self.assertIsNone(outcome["version"], outcome)
        self.assertIn(reason, outcome["detail"])


class BrokenExports(NightlyTest):
    def test_none_goes_live(self):
        rows, generator = customers(1300), random.Random(0)
        swapped = [{**row, "months": row["fee"], "fee": row["months"]} for row in rows]
        self.night(rows[:1200], REFITTED)
        for export, reason in [
            (flipped(rows), "auc is 0."),
            (changed(rows, "left", lambda _: generator.choice(["yes", "no"])), "auc is 0."),
            (changed(rows, "left", lambda label: label.replace("yes", "gone")), "accuracy is 0."),
            (changed(rows, "months", lambda _: ""), '"months", which the live model relies on, has lost most'),
            (changed(rows, "months", lambda _: 0), "has only one value"),
            (changed(rows, "months", lambda months: 30 * months), "has moved far"),
            (changed(rows, "months", lambda months: round(months / 12, 2)), "has moved far"),
            (changed(rows, "plan", lambda plan: plan[0]), '"plan"'),
            (without(rows, "months"), "is gone"),
            (swapped, "auc is 0."),
            (rows[:150], "it has 150 rows"),
        ]:
            for validation in (BY_TIME, REFITTED):
                with self.subTest(reason, **validation):
                    self.assert_held_back(self.night(export, validation), reason)
        self.assertEqual(self.server.put("/v1/models/test_none_goes_live", {"model": self.job["id"]})["version"], 2)

    def test_a_break_in_the_new_rows_alone(self):
        rows = customers(6110)
        self.night(rows[:6000], REFITTED)
        self.assert_held_back(self.night(rows[:6000] + flipped(rows[6000:]), REFITTED), "on 110 of its rows")

    def test_a_target_in_another_unit(self):
        rows, spec = customers(1000), {"target": "spent", "metric": "rmse"}
        self.night(rows[:900], **spec)
        for factor in (100, 0.01):
            export = changed(rows, "spent", lambda spent, factor=factor: spent * factor)
            self.assert_held_back(self.night(export, **spec), "mae is")

    def test_a_refitted_model_that_is_clearly_worse(self):
        self.night(customers(1200), REFITTED)
        self.assert_held_back(self.night(customers(1250), REFITTED, features=["fee"]), "clearly worse")

    def test_the_record_outlives_its_job(self):
        self.night(customers(1000))
        self.server.delete(f"/v1/jobs/{self.job['id']}")
        self.assert_held_back(self.night(flipped(customers(1000))), "on its record")

    def test_a_model_with_no_provenance_has_the_record_of_its_job(self):
        self.night(customers(1000))
        (self.server.data / f"models/{self.job['model']}.safetensors.provenance").unlink()
        recorded = self.job["result"]["validation"]["auc"]
        self.assert_held_back(self.night(flipped(customers(1000))), "on its record")
        self.assertEqual(self.night(customers(2000))["previous_score"], recorded)


class HonestChange(NightlyTest):
    def assert_all_go_live(self, exports, **changes):
        for version, rows in enumerate(exports, 1):
            outcome = self.night(rows, REFITTED, **changes)
            self.assertEqual(outcome["version"], version, outcome)

    def test_a_table_that_grows_and_drifts(self):
        self.assert_all_go_live(customers(count, 0.05) for count in [*range(600, 700, 20), *range(1000, 5000, 500)])

    def test_a_window_that_moves_on(self):
        rows = customers(5000, 0.1)
        exports = (rows[first : first + 1500] for first in range(0, 3500, 500))
        self.assert_all_go_live(exports, target="spent", metric="rmse")

    def test_sales_that_grow(self):
        generator = random.Random(0)
        days = [{"day": day, "sales": 1.003**day * generator.gauss(30 + 9 * math.sin(day), 1)} for day in range(1100)]
        spec = {"target": "sales", "sequence": {"time": "day", "window": 7}, "metric": "rmse"}
        versions = [self.night(days[:count], {}, **spec)["version"] for count in (700, 900, 1100)]
        self.assertEqual(versions, [1, 2, 3])

    def test_a_record_that_the_live_model_has_left_behind(self):
        """The rows get noisier, and a column that told nothing begins to count."""
        rows, spec = customers(3000), {"target": "spent", "metric": "rmse"}
        self.night(rows[:1000], REFITTED, **spec)
        generator = random.Random(1)
        later = [{**row, "spent": row["spent"] + 60 * row["noise"] + generator.gauss(0, 45)} for row in rows[1000:]]
        outcome = self.night(later, REFITTED, **spec)
        self.assertEqual(outcome["version"], 2)
        self.assertGreater(outcome["score"], 55)

    def test_dates_and_counters_never_count_as_moved(self):
        """The target follows the time, which comes as a date, as a number that looks like one, and as a count."""
        rows = [{**row, "spent": row["spent"] + index} for index, row in enumerate(customers(6000))]
        for name, spell, export in [
            ("date", str, rows[1500:3000]),
            ("stamp", lambda day: 86400 * (day.toordinal() - 719163), rows[1500:3000]),
            ("count", lambda day: day.toordinal() - 737791, rows),
        ]:
            with self.subTest(name):
                spec = {"target": "spent", "validation": {"refit": True}, "features": ["joined", "months", "fee"]}
                for table in (rows[:1500] if name != "count" else rows[:700], export):
                    outcome = self.night(changed(table, "joined", spell), metric="rmse", **spec)
                self.assertIsNotNone(outcome["version"], outcome)
                self.server.delete(f"/v1/models/{outcome['name']}")

    def test_a_feature_that_does_not_matter_may_change(self):
        rows = customers(1200)
        self.assert_all_go_live([rows, changed(rows, "noise", lambda noise: noise + 6)])
        self.assertEqual(self.night(without(rows, "noise"), REFITTED)["version"], 3)

    def test_a_record_from_few_rows_holds_nothing_back(self):
        self.assert_all_go_live([flipped(customers(400)), customers(450)])

    def test_a_model_that_lacks_a_new_class_is_wrong_about_it(self):
        rows = customers(2000)
        self.night(rows[:1000], metric="accuracy")
        grown = [{**row, "left": "paused"} if row["noise"] > 1.3 else row for row in rows]
        self.assertEqual(self.night(grown, metric="accuracy")["version"], 2)


class FairScores(NightlyTest):
    def memorise(self, rows, epochs=60, **changes):
        spec = {"optimizer": {"type": "adam", "learning_rate": 0.01}, "training": {"epochs": epochs}, **changes}
        return self.server.train(self.spec(rows, "y", model=network(64, 64, 1), **spec))

    def test_both_models_are_scored_on_rows_that_neither_trained_on(self):
        publish = {"name": "grown", "if_better": "accuracy"}
        live, rows = self.memorise(tosses(400), validation={"fraction": 0}, publish={"name": "grown"}), tosses(600, 1)
        old = {row["a"] + row["b"] * 1j for row in tosses(400)}
        new_rows = self.server.upload([row for row in rows if row["a"] + row["b"] * 1j not in old])["id"]
        outcome = self.memorise(rows, validation={"folds": 3}, publish=publish)["result"]["publish"]
        expected = self.server.post(f"/v1/models/{live['id']}/evaluate", {"dataset": new_rows})["metrics"]
        self.assertAlmostEqual(outcome["previous_score"], expected["accuracy"])
        self.assertIn("the 200 of the 600 held-out rows", outcome["detail"])
        self.assertLess(outcome["score"], 0.62)

    def test_with_few_new_rows_the_record_decides(self):
        publish = {"name": "few", "if_better": "accuracy"}
        live = self.memorise(tosses(500), publish=publish)["result"]
        result = self.memorise(tosses(550, 1), publish=publish)["result"]
        scores = result["validation"]["accuracy"], live["validation"]["accuracy"]
        self.assertEqual((result["publish"]["score"], result["publish"]["previous_score"]), scores)
        self.assertEqual(result["publish"]["version"], 2 if scores[0] > scores[1] else None)
        self.assertIn("recorded", result["publish"]["detail"])

    def test_a_downloaded_model_has_no_fingerprints(self):
        job = self.server.train(self.spec(customers(1000)))
        uploaded = self.server.post(
            "/v1/models", self.server.request("GET", f"/v1/models/{job['id']}/model.safetensors").body
        )
        self.server.put(f"/v1/models/{self._testMethodName}", {"model": uploaded["id"]})
        self.assertIn("no fingerprints", self.night(customers(1100))["detail"])
        self.assert_held_back(self.night(without(customers(1100), "months")), "is gone")
        warm = self.server.post("/v1/jobs/validate", self.spec(customers(1000), init={"from": uploaded["id"]}))
        self.assertIn("init_shuffled_split", codes(warm))

    def test_rows_that_agree_by_chance_are_not_the_same(self):
        rows = [{"plan": row["plan"], "years": row["months"] // 12, "left": row["left"]} for row in customers(2000)]
        self.night(rows[:1000], {})
        live = self.job["id"]
        self.assertNotIn("detail", self.night(rows[1000:], {}))
        self.assertEqual(codes(self.server.train(self.spec(rows[1000:], init={"from": live}))), [])

    def test_a_warm_start_is_scored_on_rows_that_are_new_to_it(self):
        first = self.memorise(tosses(300), validation={"fraction": 0})["id"]
        second = self.memorise(tosses(600, 1)[:450], 1, init={"from": first}, validation={"folds": 2})
        held_out = {"dataset": self.server.upload(tosses(600))["id"]}
        third = self.memorise(tosses(600, 1)[:100], 1, init={"from": second["id"]}, validation=held_out)
        new_rows = [row for row in tosses(600, 1) if row not in tosses(300)]
        unseen = len([row for row in new_rows if row in tosses(600, 1)[:450]])
        self.assertEqual(sum(fold["rows"] for fold in second["result"]["folds"]), unseen)
        self.assertEqual(third["result"]["validation_rows"], 300 - unseen)
        self.assertLess(second["result"]["validation"]["accuracy"], 0.65)

    def test_copies_flatter_neither_a_warm_start_nor_the_new_model(self):
        first = self.memorise(tosses(200) * 2, validation={"fraction": 0}, publish={"name": "copied"})["id"]
        spec = {"validation": {"folds": 2}, "publish": {"name": "copied", "if_better": "accuracy"}}
        result = self.memorise(tosses(400) * 2, init={"from": first}, **spec)["result"]
        self.assertEqual(result["validation_rows"], 400)
        self.assertLess(max(result["validation"]["accuracy"], result["publish"]["score"]), 0.62)

    def test_a_warm_start_with_no_new_rows_has_no_score(self):
        first = self.server.train(self.spec(customers(600), validation={"folds": 2}, publish={"name": "warm"}))
        for validation in ({"folds": 2}, BY_TIME):
            publish = {"name": "warm", "if_better": "auc"}
            spec = self.spec(customers(600)[::-1], init={"from": first["id"]}, validation=validation, publish=publish)
            job = self.server.train(spec)
            self.assertEqual((job["result"]["validation"], codes(job)), (None, ["no_unseen_rows"]))
            self.assert_held_back(job["result"]["publish"], "no held-out score")

    def test_a_forecast_is_not_scored_on_days_that_it_trained_on(self):
        days = [{"day": day, "sales": round(50 + 9 * math.sin(day) + day % 5, 2)} for day in range(1000)]
        spec = {"target": "sales", "sequence": {"time": "day", "window": 7, "horizon": 2}}
        first = self.server.train(self.spec(days[:950], **spec))
        second = self.server.train(self.spec(days, **spec, init={"from": first["id"]}))
        self.assertEqual(second["result"]["validation_rows"], 49)


class Refits(NightlyTest):
    def test_the_model_is_that_of_all_the_rows_and_the_scores_are_held_out(self):
        rows = customers(500)
        rows += changed(customers(600)[500:], "plan", lambda _: "trial")
        scored, refitted = (self.server.train(self.spec(rows, validation=each)) for each in (BY_TIME, REFITTED))
        whole = self.server.train({**scored["spec"], "validation": {"fraction": 0}})
        self.assertEqual(refitted["result"]["validation"], scored["result"]["validation"])
        self.assertEqual(refitted["result"]["refit"]["rows"], 600)
        self.assertEqual(self.server.variables(refitted["id"]), self.server.variables(whole["id"]))
        summaries = [self.server.get(f"/v1/jobs/{job['id']}/summary") for job in (scored, refitted, whole)]
        self.assertEqual(summaries[1]["validation"], summaries[0]["validation"])
        self.assertEqual(summaries[1]["coefficients"], summaries[2]["coefficients"])

    def test_it_follows_the_schedule_to_the_best_epoch(self):
        job = self.server.train(self.spec(tosses(200), "y", model=network(32, 1), validation={"refit": True}))
        best, epochs = job["result"]["best_epoch"], self.server.epochs(job["id"])
        again = [epoch for epoch in epochs if epoch.get("refit")]
        self.assertEqual((len(again), job["result"]["refit"]["epochs"]), (best, best))
        self.assertLess(best, job["result"]["epochs"])
        self.assertAlmostEqual(again[-1]["learning_rate"], epochs[best - 1]["learning_rate"], 4)
        self.assertEqual(self.server.variables(self.server.train(job["spec"])["id"]), self.server.variables(job["id"]))

    def test_it_keeps_the_calibration(self):
        """After many epochs on coin tosses, only the temperature keeps a model from being sure."""
        training = {"epochs": 60, "early_stopping": {"calibrate": True, "restore_best": False, "patience": 60}}
        spec = {"model": network(64, 1), "optimizer": {"type": "adam", "learning_rate": 0.02}, "training": training}
        job = self.server.train(self.spec(tosses(200), "y", validation={"folds": 2, "refit": True}, **spec))
        fresh = {"dataset": self.server.upload(tosses(600))["id"]}
        self.assertLess(self.server.post(f"/v1/models/{job['id']}/evaluate", fresh)["metrics"]["log_loss"], 0.75)

    def test_where_it_cannot_be_had(self):
        spec = self.spec(customers(50))
        for validation in ({"fraction": 0}, {"dataset": spec["dataset"]}):
            response = self.server.request("POST", "/v1/jobs", {**spec, "validation": {**validation, "refit": True}})
            self.assert_mistakes(response, "/validation/refit")

    def small_job(self, server):
        spec = {"dataset": server.upload(tosses(100))["id"], "target": "y", "model": network(8, 1)}
        return {**spec, "validation": {"refit": True}, "training": {"epochs": 3, "checkpoint_seconds": 0}}

    def test_it_resumes_to_the_same_bits(self):
        server = self.start_server()
        spec = self.small_job(server)
        expected = server.train(spec)
        for gate, written in [
            ("round_2/model.safetensors", "round_2/checkpoint"),
            ("model.safetensors.provenance", "round_2/record"),
        ]:
            with server.held_job(spec, gate) as job:
                server.freeze_worker(job, written)
                server.kill()
            server.start()
            self.assertEqual(server.wait(job)["result"], expected["result"])
            self.assertEqual(server.variables(job), server.variables(expected["id"]))
            self.assertEqual(server.epochs(job), server.epochs(expected["id"]))

    def test_one_that_is_stopped_leaves_the_scored_model(self):
        server = self.start_server()
        spec = self.small_job(server)
        with server.held_job(spec, "round_2/checkpoint") as job:
            eventually((server.data / "jobs" / job / "round_2/history").exists)
            server.post(f"/v1/jobs/{job}/stop")
            server.kill()
        server.start()
        stopped = server.wait(job)
        self.assertIn("not_refitted", codes(stopped))
        self.assertNotIn("refit", stopped["result"])
        self.assertEqual(server.variables(job), server.variables(server.train({**spec, "validation": {}})["id"]))


class Provenance(ServiceTest):
    def test_it_goes_wherever_its_model_does(self):
        server = self.start_server()
        spec = {"dataset": server.upload(tosses(100))["id"], "target": "y", "model": LINEAR}
        model = server.train({**spec, "validation": {"fraction": 0}})["model"]
        file = server.data / f"models/{model}.safetensors.provenance"
        backup, content = server.folder / "backup", file.read_bytes()
        self.assertEqual(traind("backup", f"--data-dir={server.data}", backup).returncode, 0)
        server.stop()

        file.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
        for fault in ("provenance file: ", "provenance file is gone"):
            self.assertIn(fault, traind("check", f"--data-dir={server.data}").stdout)
            self.assertEqual(traind("restore", f"--data-dir={server.data}", backup).returncode, 0)
            self.assertEqual(file.read_bytes(), content)
            file.unlink()
        shutil.copy(backup / "models" / file.name, file)

        (server.data / "traind.db").unlink()
        self.assertEqual(traind("recover", f"--data-dir={server.data}").returncode, 0)
        server.start()
        self.assertIn("no_unseen_rows", codes(server.post("/v1/jobs/validate", {**spec, "init": {"from": model}})))
        server.delete(f"/v1/models/{model}")
        self.assertEqual(list(server.data.glob("*/model_*")), [])
