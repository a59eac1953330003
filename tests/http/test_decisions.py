"""Thresholds, held-out predictions, their curves and misses, intervals, the quantile loss and ?top=."""

import csv
import io
import json
import math
import random

from harness import eventually, to_csv, traind
from modelling import ModellingTest, codes, dense, mean, shops, sigmoid

LINEAR = {"type": "linear"}
OVERFITTED = {"type": "trees", "max_leaves": 200, "min_leaf_rows": 1, "learning_rate": 1}
FOLDS = {"folds": 3}
AS_CSV = {"Accept": "text/csv"}


def claims(count, seed, strength=1.5):
    """About one in fifteen is a fraud, which sorts before the other class."""
    generator = random.Random(seed)

    def claim():
        a, b = round(generator.gauss(0, 1), 3), round(generator.gauss(0, 1), 3)
        return {"a": a, "b": b, "kind": "fraud" if generator.random() < sigmoid(strength * a - 3.4) else "honest"}

    return [claim() for _ in range(count)]


def deliveries(count, seed):
    """The time follows the distance, and its noise follows the vehicle, which does not change its mean."""
    generator = random.Random(seed)

    def delivery():
        km, vehicle = round(generator.uniform(0, 10), 2), generator.choice(["van", "bike", "boat"])
        minutes = 30 + 3 * km + generator.gauss(0, 5 if vehicle == "boat" else 1)
        return {"km": km, "vehicle": vehicle, "minutes": round(minutes, 2)}

    return [delivery() for _ in range(count)]


class DecisionTest(ModellingTest):
    def held_out(self, job):
        return self.server.list_all(f"/v1/jobs/{job['id']}/predictions?limit=500")

    def table(self, method, path, body=None):
        return list(csv.DictReader(io.StringIO(self.server.request(method, path, body, AS_CSV).text)))

    def refusal(self, job, query, row=None):
        return self.server.request("POST", f"/v1/models/{job['id']}/predict{query}", {"rows": [row or self.rows[0]]})


class Thresholds(DecisionTest):
    rows = claims(1200, 0)

    def spec(self, **changes):
        usual = {"target": "kind", "features": None, "model": LINEAR, "positive_class": "fraud", "validation": FOLDS}
        return super().spec(**{**usual, **changes})

    def counts(self, held_out, threshold):
        """The true positives, false positives and false negatives."""
        pairs = [(one["probabilities"]["fraud"] >= threshold, one["actual"] == "fraud") for one in held_out]
        return [pairs.count(pair) for pair in ((True, True), (True, False), (False, True))]

    def assert_labels_by(self, model, threshold):
        predictions = self.server.predict(model, self.rows[:300])["predictions"]
        self.assertTrue(any(threshold <= one["probabilities"]["fraud"] < 0.5 for one in predictions))
        for one in predictions:
            self.assertEqual(one["label"] == "fraud", one["probabilities"]["fraud"] >= threshold)

    def test_each_rule_takes_the_best_threshold_of_the_held_out_rows(self):
        costs = {"costs": {"false_positive": 1, "false_negative": 20}}
        merits = [
            ({"maximize": "f1"}, lambda found, wrong, missed: 2 * found / (2 * found + wrong + missed)),
            (costs, lambda found, wrong, missed: -wrong - 20 * missed),
            ({"min_precision": 0.3}, lambda found, wrong, missed: found * (found >= 0.3 * (found + wrong + 1))),
            ({"min_recall": 0.8}, lambda found, wrong, missed: -wrong - 1e6 * (found < 0.8 * (found + missed + 1))),
        ]
        for decision, merit in merits:
            job = self.train(decision=decision)
            held_out, threshold = self.held_out(job), job["result"]["threshold"]
            tried = [one["probabilities"]["fraud"] for one in held_out if one["actual"] == "fraud"]
            found, wrong, missed = self.counts(held_out, threshold)
            self.assertEqual(merit(found, wrong, missed), max(merit(*self.counts(held_out, one)) for one in tried))
            self.assertEqual(self.summary(job)["validation"]["confusion_matrix"][0], [found, missed])
            self.assert_close(job["result"]["uncorrected"]["precision"], found / (found + wrong))
            self.assert_labels_by(job["id"], threshold)
            self.assertNotIn("decision_not_met", codes(job))

    def test_the_scores_do_not_flatter_a_threshold_that_was_chosen_on_noise(self):
        reported, uncorrected, shares = [], [], []
        for seed in range(8):
            rows = claims(600, seed, strength=0)
            result = self.train(dataset=self.upload(rows), decision={"min_precision": 0.5})["result"]
            reported.append(result["validation"]["precision"])
            uncorrected.append(result["uncorrected"]["precision"])
            shares.append(mean([row["kind"] == "fraud" for row in rows]))
        self.assertLess(mean(reported), 1.25 * mean(shares))
        self.assertGreater(mean(uncorrected), 1.5 * mean(shares))

    def test_a_wanted_recall_has_a_standard_error(self):
        result = self.train(decision={"min_recall": 0.8})["result"]
        frauds = sum(row["kind"] == "fraud" for row in self.rows)
        self.assertAlmostEqual(result["standard_error"]["recall"], math.sqrt(0.16 / frauds), delta=0.01)
        self.assertGreater(result["baseline"]["accuracy"], 0.9)

    def test_a_precision_that_cannot_be_met_is_told_with_the_best(self):
        job = self.train(decision={"min_precision": 0.99})
        detail = next(one["detail"] for one in job["warnings"] if one["code"] == "decision_not_met")
        self.assertIn(f"{job['result']['threshold']:g}", detail)
        self.assertGreater(job["result"]["validation"]["precision"], 0.3)

    def test_the_auto_model_looks_for_a_rare_class(self):
        blend = {"type": "auto", "effort": "quick"}
        job = self.train(model=blend, positive_class=None)
        self.assertEqual((job["spec"]["positive_class"], job["spec"]["decision"]), ("fraud", {"maximize": "f1"}))
        self.assert_labels_by(job["id"], job["result"]["threshold"])
        self.assertEqual(self.validate(model=blend, positive_class="honest")["spec"]["positive_class"], "honest")
        self.assertNotIn("decision", self.validate()["spec"])
        self.assertNotIn("decision", self.validate(model=blend, validation={"fraction": 0})["spec"])

    def test_a_decision_is_about_the_smaller_class_unless_the_names_tell(self):
        def positive_class(smaller, larger, **changes):
            rows = [{**row, "kind": larger if place % 4 else smaller} for place, row in enumerate(self.rows[:200])]
            changes = {"positive_class": None, "decision": {"min_recall": 0.8}, **changes}
            return self.validate(dataset=self.upload(rows), **changes)["spec"]["positive_class"]

        self.assertEqual(positive_class("bad", "good"), "bad")
        self.assertEqual(positive_class("bad", "good", decision={"threshold": 0.2}, model={"type": "auto"}), "bad")
        self.assertEqual(positive_class("bad", "good", positive_class="good"), "good")
        self.assertEqual(positive_class("bad", "good", decision=None), "good")
        self.assertEqual(positive_class("not paid", "paid"), "paid")
        self.assertEqual(positive_class(0, 1), 1)

    def test_only_given_weights_keep_the_auto_model_from_a_rare_class(self):
        spec = self.validate(model={"type": "auto"}, positive_class=None, validation=None, init={})["spec"]
        self.assertEqual((spec["positive_class"], spec["decision"]), ("fraud", {"maximize": "f1"}))

    def test_a_recall_that_too_few_positives_show_is_told(self):
        job = self.train(decision={"min_recall": 0.995})
        detail = next(one["detail"] for one in job["warnings"] if one["code"] == "decision_not_met")
        self.assertIn(f"{sum(row['kind'] == 'fraud' for row in self.rows)} held-out positives", detail)
        self.assertEqual(job["result"]["uncorrected"]["recall"], 1)

    def test_a_low_threshold_does_not_lower_the_baseline(self):
        self.assertGreater(self.train(decision={"threshold": 0.02})["result"]["baseline"]["accuracy"], 0.9)

    def test_the_command_line_writes_curves_and_misses(self):
        folder = self.temporary_folder()
        (folder / "rows.csv").write_bytes(to_csv(self.rows))
        spec = {"target": "kind", "model": LINEAR, "validation": FOLDS, "decision": {"maximize": "f1"}, "threads": 1}

        def train(*options, **changes):
            (folder / "job.json").write_text(json.dumps({**spec, **changes}))
            return traind("train", "job.json", "--data", "rows.csv", *options, cwd=folder)

        self.assertIn("same file", train("--curves", "out.json", "--misses", "out.json").stderr)
        self.assertIn("regression", train("--curves", "out.json", target="a", decision=None).stderr)
        self.assertIn("has none", train("--misses", "out.json", validation={"fraction": 0}, decision=None).stderr)
        self.assertCountEqual([path.name for path in folder.iterdir()], ["rows.csv", "job.json"])
        trained = train("--curves", "curves.json", "--misses", "misses.json")
        self.assertIn(' for "fraud"\n', trained.stderr)
        curves, misses = (json.loads((folder / f"{name}.json").read_text()) for name in ("curves", "misses"))
        self.assertEqual((curves["class"], curves["threshold"]), ("fraud", json.loads(trained.stdout)["threshold"]))
        self.assertEqual([one["label"] != one["actual"] for one in misses["worst"]], [True] * 20)

    def test_the_model_carries_its_threshold(self):
        job = self.train(decision={"maximize": "f1"}, validation={"refit": True})
        threshold = job["result"]["threshold"]
        self.assertIn("refit", job["result"])
        self.assert_repeats(job)
        self.server.put("/v1/models/carried", {"model": job["id"]})
        self.train(publish={"name": "carried"})
        restored = self.server.put("/v1/models/carried", {"model": "carried@1"})
        self.assertEqual((restored["threshold"], restored["positive_class"]), (threshold, "fraud"))
        self.assert_labels_by("carried", threshold)
        file = self.server.request("GET", "/v1/models/carried/model.safetensors").body
        self.assert_labels_by(self.server.post("/v1/models", file)["id"], threshold)
        labelled = [one["label"] == "fraud" for one in self.predictions(job)]
        found = [is_found for is_found, row in zip(labelled, self.rows) if row["kind"] == "fraud"]
        self.assert_close(self.evaluate(job)["metrics"]["recall"], mean(found))
        self.assertEqual(
            self.validate(init={"from": "carried"}, validation=None)["spec"]["decision"], {"threshold": threshold}
        )

    def test_if_better_scores_each_model_by_its_own_threshold(self):
        self.train(decision={"threshold": 0.4}, publish={"name": "rival"})
        grown = self.upload(self.rows + claims(900, 1))
        job = self.train(dataset=grown, decision={"min_recall": 0.8}, publish={"name": "rival", "if_better": "recall"})
        publication = job["result"]["publish"]
        self.assertIn("neither has trained on", publication["detail"])
        self.assertGreater(publication["score"], 0.7)
        self.assertLess(publication["previous_score"], 0.4)

    def test_if_better_holds_a_label_that_the_live_model_lacks_against_its_recall(self):
        def train(rows, signs, **publish):
            tagged = [{**row, "kind": json.dumps([name for name in signs if row[name] > 0])} for row in rows]
            return self.train(dataset=self.upload(tagged), positive_class=None, publish={"name": "tags", **publish})

        train(self.rows[:200], "a")
        publication = train(self.rows[200:500], "ab", if_better="recall")["result"]["publish"]
        self.assertLess(publication["previous_score"], 0.7)
        self.assertGreater(publication["score"], 0.9)

    def test_a_rule_that_cannot_work_is_refused(self):
        best = {"maximize": "f1"}
        self.assertIn("just one", self.assert_refused("/decision", decision={}))
        self.assertIn("just one", self.assert_refused("/decision", decision={"threshold": 0.2, **best}))
        self.assert_refused("/decision/min_recall", decision={"min_recall": 80})
        self.assertIn("has none", self.assert_refused("/decision", decision=best, validation={"fraction": 0}))
        self.assertIn("regression", self.assert_refused("/decision", decision=best, target="a", positive_class=None))
        federated = {"dataset": None, "validation": None, "federated": {"parties": [self.upload(claims(99, 2))]}}
        self.assertIn("parties", self.assert_refused("/decision", decision=best, **federated))
        job = self.train(decision={"threshold": 0.05}, **federated)
        self.assert_labels_by(job["id"], 0.05)
        self.assert_problem(self.server.request("GET", f"/v1/jobs/{job['id']}/curves"), 409, "no_held_out_predictions")


class HeldOutPredictions(DecisionTest):
    def test_they_are_those_of_the_model_on_its_validation_rows(self):
        other = shops(50, seed=1)
        for target, changes in (("size", {}), ("sales", {}), ("visits", {"exposure": "days"})):
            job = self.train(target=target, model=LINEAR, validation={"dataset": self.upload(other)}, **changes)
            held_out = self.held_out(job)
            self.assertEqual(
                [(one["row"], one["actual"]) for one in held_out], [*enumerate(row[target] for row in other)]
            )
            for one, prediction in zip(held_out, self.predictions(job, other)):
                self.assertEqual(one.get("label"), prediction.get("label"))
                self.assert_close(
                    *([*each.get("probabilities", {}).values(), each.get("value", 0)] for each in (one, prediction)),
                    1e-6,
                )

    def test_pages_and_csv_have_each_row_that_has_a_target_once(self):
        rows = [{**row, "rent": "" if place % 7 == 0 else row["rent"]} for place, row in enumerate(self.rows)]
        job = self.train(dataset=self.upload(rows), target=["sales", "rent"], model=LINEAR, validation=FOLDS)
        paged = self.server.list_all(f"/v1/jobs/{job['id']}/predictions?limit=64")
        expected = [(place, [row["sales"], row["rent"]]) for place, row in enumerate(rows) if place % 7]
        self.assertEqual([(one["row"], one["actual"]) for one in paged], expected)
        self.assertEqual(job["result"]["held_out_predictions"], len(expected))
        lines = self.table("GET", f"/v1/jobs/{job['id']}/predictions")
        self.assertEqual(list(lines[0]), ["row", "actual_sales", "actual_rent", "value_sales", "value_rent"])
        self.assertEqual([float(line["value_rent"]) for line in lines], [one["values"][1] for one in paged])
        self.assert_problem(self.server.request("GET", f"/v1/jobs/{job['id']}/curves"), 409, "no_curves")

    def test_the_curves_and_the_metrics_follow_from_them(self):
        job = self.train(model=LINEAR, validation=FOLDS, sample_weight="weight")
        held_out = [
            (one["probabilities"]["yes"], one["actual"] == "yes", self.rows[one["row"]]["weight"])
            for one in self.held_out(job)
        ]

        def weight_of(threshold, *classes):
            return sum(weight for chance, actual, weight in held_out if chance >= threshold and actual in classes)

        curves = self.server.get(f"/v1/jobs/{job['id']}/curves?points=20")
        self.assertLess(len(curves["roc"]), 25)
        self.assertIn(0.5, [point["threshold"] for point in curves["precision_recall"]])
        for point, on_roc in zip(curves["precision_recall"], curves["roc"][1:], strict=True):
            threshold = point["threshold"]
            self.assert_close(point["precision"], weight_of(threshold, True) / weight_of(threshold, True, False), 1e-6)
            self.assert_close(on_roc["false_positive_rate"], weight_of(threshold, False) / weight_of(0, False), 1e-6)
            self.assertEqual(
                point["true_positives"], sum(chance >= threshold and actual for chance, actual, _ in held_out)
            )
        self.assertEqual(sum(point["rows"] for point in curves["calibration"]), len(self.rows))
        scores = job["result"].get("uncorrected") or job["result"]["validation"]
        precisions = [
            (weight_of(chance, True) / weight_of(chance, True, False), weight)
            for chance, actual, weight in held_out
            if actual and weight
        ]
        self.assert_close(scores["average_precision"], mean(*zip(*precisions)), 1e-6)
        recall, specificity = weight_of(0.5, True) / weight_of(0, True), 1 - weight_of(0.5, False) / weight_of(0, False)
        self.assert_close([scores["recall"], scores["balanced_accuracy"]], [recall, (recall + specificity) / 2])

    def test_the_misses_of_several_classes(self):
        job = self.train(target="size", model=LINEAR, validation=FOLDS)
        wrong = [one for one in self.held_out(job) if one["label"] != one["actual"]]
        misses = self.server.get(f"/v1/jobs/{job['id']}/misses?limit=3")
        wrong.sort(key=lambda one: -one["probabilities"][one["label"]])
        self.assertEqual(misses["worst"], wrong[:3])
        pairs = [(one["actual"], one["label"]) for one in wrong]
        self.assertEqual([one["rows"] for one in misses["confusions"]], sorted(map(pairs.count, set(pairs)))[:-4:-1])
        self.assertEqual(
            [one["rows"] for one in misses["confusions"]],
            [pairs.count((one["actual"], one["label"])) for one in misses["confusions"]],
        )
        path = f"/v1/jobs/{job['id']}/curves"
        self.assertEqual(self.server.get(path)["negatives"], len(wrong))
        self.assertEqual(
            self.server.get(f"{path}?class=large")["positives"], sum(row["size"] == "large" for row in self.rows)
        )
        self.assert_problem(self.server.request("GET", f"{path}?class=huge"), 422, "unknown_class")

    def test_several_labels_share_a_threshold(self):
        rows = [{**row, "tags": json.dumps([row["size"], *["open"] * (row["open"] == "yes")])} for row in self.rows]
        job = self.train(dataset=self.upload(rows), target="tags", model=LINEAR, validation=FOLDS)
        held_out, threshold = self.held_out(job), job["result"]["threshold"]
        for one, row in zip(held_out, rows, strict=True):
            self.assertCountEqual(one["actual"], json.loads(row["tags"]))
            self.assertCountEqual(
                one["labels"], [name for name, chance in one["probabilities"].items() if chance >= threshold]
            )
        curves = self.server.get(f"/v1/jobs/{job['id']}/curves")
        own = next(point for point in curves["precision_recall"] if point["threshold"] == threshold)
        self.assert_close(own["precision"], job["result"]["uncorrected"]["precision"], 1e-6)
        worst = self.server.get(f"/v1/jobs/{job['id']}/misses")["worst"][0]
        self.assertNotEqual(set(worst["labels"]), set(worst["actual"]))
        self.assertEqual(len(self.table("GET", f"/v1/jobs/{job['id']}/predictions")), len(rows))

    def test_their_limit_is_stated(self):
        self.assertEqual(self.server.get("/v1/system")["limits"]["held_out_probabilities"], 4_000_000)

    def test_a_job_may_have_none(self):
        job = self.train(model=LINEAR, validation={"fraction": 0})
        self.assertNotIn("held_out_predictions", job["result"])
        for part in ("predictions", "curves", "misses"):
            self.assert_problem(
                self.server.request("GET", f"/v1/jobs/{job['id']}/{part}"), 409, "no_held_out_predictions"
            )
            self.assert_problem(self.server.request("GET", f"/v1/jobs/job_none/{part}"), 404)

    def test_top_gives_the_likeliest_classes(self):
        job = self.train(target="size", model=LINEAR)
        for whole, top in zip(self.predictions(job), self.predictions(job, query="?top=2")):
            self.assertEqual(
                list(top["probabilities"].items()),
                sorted(whole["probabilities"].items(), key=lambda pair: -pair[1])[:2],
            )
        self.assertEqual(list(self.predictions(job, query="?top=0")[0]), ["label"])
        self.assertEqual(len(self.predictions(job, query="?top=99")[0]["probabilities"]), 3)
        line = self.table("POST", f"/v1/models/{job['id']}/predict?top=1", to_csv(self.rows))[0]
        self.assertEqual((list(line), line["top_1"]), (["label", "top_1", "top_1_probability"], line["label"]))
        self.assert_problem(self.refusal(job, "?coverage=0.9"), 422, "invalid_parameter")


class Intervals(DecisionTest):
    rows, fresh = deliveries(900, 0), deliveries(2000, 1)

    def spec(self, **changes):
        return super().spec(**{"target": "minutes", "features": None, "model": LINEAR, "validation": FOLDS, **changes})

    def coverage(self, job, rows, target="minutes"):
        intervals = [one["interval"] for one in self.predictions(job, rows, "?coverage=0.8")]
        return mean([low <= row[target] <= high for row, (low, high) in zip(rows, intervals)])

    def test_every_family_covers_and_is_wider_where_its_errors_are(self):
        gp = {"model": {"type": "gp"}, "training": {"epochs": 10}}
        refitted = {"model": {"type": "trees"}, "validation": {**FOLDS, "refit": True}, "training": {"epochs": 60}}
        for changes in ({}, gp, refitted, {"model": {"type": "auto", "effort": "quick"}}):
            job = self.train(**changes)
            self.assertAlmostEqual(self.coverage(job, self.fresh), 0.8, delta=0.06, msg=changes)
            asked = [{"km": 5, "vehicle": vehicle} for vehicle in ("van", "Boat")]
            van, boat = (
                one["interval"][1] - one["interval"][0] for one in self.predictions(job, asked, "?coverage=0.8")
            )
            self.assertGreater(boat, 2.5 * van, changes)

    def test_a_count_is_covered_and_never_below_zero(self):
        counts = {"target": "visits", "exposure": "days", "features": ["a", "b", "town"]}
        job, fresh = self.train(dataset=self.upload(shops(900)), **counts), shops(2000, seed=1)
        self.assertAlmostEqual(self.coverage(job, fresh, "visits"), 0.81, delta=0.04)
        self.assertEqual(min(one["interval"][0] for one in self.predictions(job, fresh, "?coverage=0.99")), 0)

    def test_a_negative_prediction_of_a_positive_target_is_its_low_end(self):
        (one,) = self.predictions(self.train(), [{"km": -20, "vehicle": "van"}], "?coverage=0.9")
        self.assertLess(one["value"], 0)
        self.assertEqual(one["interval"], [one["value"], 0])

    def test_several_targets_have_one_each(self):
        job = self.train(target=["minutes", "km"])
        line = self.table("POST", f"/v1/models/{job['id']}/predict?coverage=0.5", {"rows": self.rows[:1]})[0]
        self.assertEqual(
            list(line), [f"{part}_{name}" for name in ("minutes", "km") for part in ("value", "low", "high")]
        )
        self.assertLess(float(line["low_km"]), float(line["high_km"]))

    def test_too_few_rows_and_none_are_errors(self):
        job = self.train(dataset=self.upload(self.rows[:40]))
        self.assertEqual(self.server.get(f"/v1/models/{job['id']}")["max_coverage"], 0.975)
        self.assert_problem(self.refusal(job, "?coverage=0.99"), 422, "too_few_rows", ["99 held-out rows", "0.975"])
        self.assert_problem(self.refusal(job, "?top=1"), 422, "invalid_parameter")
        self.assert_problem(
            self.refusal(self.train(validation={"fraction": 0}), "?coverage=0.5"), 422, "not_calibrated"
        )

    def test_the_quantile_loss(self):
        network = {
            "model": {"type": "network", "layers": [dense(8, "relu"), dense(1)]},
            "optimizer": {"learning_rate": 0.01},
            "training": {"epochs": 40},
        }
        for changes in ({}, network):
            job = self.train(loss="quantile", quantile=0.9, validation=None, **changes)
            misses = [row["minutes"] - one["value"] for row, one in zip(self.fresh, self.predictions(job, self.fresh))]
            self.assertAlmostEqual(mean([miss <= 0 for miss in misses]), 0.9, delta=0.05)
            pinball = mean([max(0.9 * miss, -0.1 * miss) for miss in misses])
            self.assert_close(self.evaluate(job, self.fresh)["metrics"]["quantile_loss"], pinball, 1e-6)
            self.assertLess(pinball, job["result"]["baseline"]["quantile_loss"] / 2)
        self.assert_refused("/quantile", loss="quantile")
        self.assert_refused("/quantile", quantile=0.5)
        self.assert_refused("/publish/if_better", publish={"name": "plain", "if_better": "quantile_loss"})

    def test_an_overfitted_quantile_is_shifted(self):
        other = deliveries(500, 2)
        changes = {"model": OVERFITTED, "training": {"epochs": 20}, "validation": {"dataset": self.upload(other)}}
        job = self.train(loss="quantile", quantile=0.9, **changes)
        self.assertGreater(job["result"]["shifts"][0], 0)
        covered = [row["minutes"] <= one["value"] for row, one in zip(self.fresh, self.predictions(job, self.fresh))]
        self.assertAlmostEqual(mean(covered), 0.9, delta=0.04)
        self.assert_close(
            *([one["value"] for one in each] for each in (self.held_out(job), self.predictions(job, other))), 1e-5
        )
        scores = job["result"].get("uncorrected") or job["result"]["validation"]
        self.assert_close(scores["quantile_loss"], self.evaluate(job, other)["metrics"]["quantile_loss"], 1e-5)
        self.assertAlmostEqual(self.coverage(job, self.fresh), 0.8, delta=0.06)

    def test_a_kill_after_the_model_is_amended_changes_nothing(self):
        server = self.start_server()
        spec = {
            "dataset": server.upload(self.rows[:400])["id"],
            "target": "minutes",
            "loss": "quantile",
            "quantile": 0.9,
        }
        spec |= {"model": OVERFITTED, "training": {"epochs": 20}, "threads": 1}
        for validation in ({"fraction": 0.5}, {"folds": 2, "refit": True}):
            with server.held_job({**spec, "validation": validation}, before="model.safetensors.provenance") as killed:
                model = server.data / "jobs" / killed / "model.safetensors"
                eventually(
                    lambda model=model: model.exists() and b"coverages" in model.read_bytes(), "the amended model"
                )
                server.kill()
            server.start()
            jobs = [server.wait(killed), server.train({**spec, "validation": validation})]
            self.assertEqual(*(job["result"]["shifts"] for job in jobs))
            self.assertEqual(*(server.request("GET", f"/v1/models/{job['id']}/model.safetensors").body for job in jobs))

    def test_the_command_line(self):
        folder = self.temporary_folder()
        (folder / "rows.csv").write_bytes(to_csv(self.rows))
        (folder / "job.json").write_text(json.dumps({"target": "minutes", "model": LINEAR, "validation": FOLDS}))
        trained = traind("train", "job.json", "--data", "rows.csv", "--held-out", "held.csv", cwd=folder)
        self.assertEqual(trained.returncode, 0, trained.stderr)
        lines = (folder / "held.csv").read_text().splitlines()
        self.assertEqual((lines[0], len(lines)), ("row,actual,value", 1 + len(self.rows)))
        predicted = traind("predict", "model.safetensors", "rows.csv", "--coverage", "0.9", cwd=folder)
        self.assertEqual(predicted.stdout.splitlines()[0], "value,low,high")
        refused = traind("train", "job.json", "--data", "rows.csv", "--held-out", "rows.csv", cwd=folder)
        self.assertIn("would overwrite", refused.stderr)
