"""Which rows judge a model: groups, times and folds, and the warnings of scores that mislead."""

import datetime
import math
import random

from harness import endless_job, eventually, network
from modelling import ALL_ROWS, ModellingTest, codes, mean, shops, sigmoid

LINEAR = {"model": {"type": "linear"}}
SHORT = {"training": {"epochs": 3, "batch_size": 32}}
THREE_FOLDS = {"validation": {"folds": 3}}


def details(reply, code):
    return " ".join(warning["detail"] for warning in reply["warnings"] if warning["code"] == code)


class SplitTest(ModellingTest):
    def held_out(self, rows, **validation):
        """The indices of the validation rows, which the summary lists by their targets."""
        numbered = [{**row, "x": index % 7, "y": index} for index, row in enumerate(rows)]
        spec = {"dataset": self.upload(numbered), "target": "y", "features": ["x"], "validation": validation}
        job = self.server.train({**spec, **LINEAR})
        return [round(actual) for actual, _ in self.summary(job)["validation"]["sample"]]

    def test_the_latest_rows_are_held_out_and_no_instant_is_split(self):
        days = [day for day in range(20) for _ in range(3)] + [None] * 2
        random.Random(0).shuffle(days)
        start = datetime.date(2024, 2, 20)
        rows = [{"day": day, "date": day is not None and str(start + datetime.timedelta(day)) or None} for day in days]
        for column in ("day", "date"):
            held = self.held_out(rows, time_column=column)
            self.assertEqual(sorted(days[index] for index in held), [day for day in range(16, 20) for _ in range(3)])

    def test_no_group_is_split(self):
        generator = random.Random(0)
        groups = [group for group in range(40) for _ in range(generator.randint(1, 8))]
        generator.shuffle(groups)
        rows = [{"number": group, "name": f"g{group}", "day": group + generator.random()} for group in groups]
        cases = [{"group_column": "number"}, {"group_column": "name", "shuffle": False}]
        for validation in [*cases, {"group_column": "name", "time_column": "day"}]:
            held = self.held_out(rows, fraction=0.3, **validation)
            held_groups = {groups[index] for index in held}
            self.assertEqual(held, [index for index, group in enumerate(groups) if group in held_groups])
            self.assertAlmostEqual(len(held) / len(rows), 0.3, delta=0.03)
        self.assertEqual(held_groups, set(range(min(held_groups), 40)))
        runs = self.held_out(rows, folds=4, group_column="name")
        starts = [0] + [place for place in range(1, len(runs)) if runs[place] < runs[place - 1]]
        fold_of = {index: sum(start <= place for start in starts) for place, index in enumerate(runs)}
        self.assertEqual((len(starts), len(fold_of)), (4, len(rows)))
        self.assertEqual(len({(group, fold_of[index]) for index, group in enumerate(groups)}), 40)

    def test_a_text_groups_rows_as_a_category_does(self):
        rows = [{"note": f"visit to shop {index % 9}", "x": index % 7, "y": index} for index in range(45)]
        spec = {"target": "y", "features": ["x"], "validation": {"group_column": "note"}, **LINEAR}
        datasets = [self.server.upload(rows, f"?types=note:{kind}")["id"] for kind in ("text", "category")]
        first, second = (self.summary(self.train(**spec, dataset=each))["validation"] for each in datasets)
        self.assertEqual((first, len(first["sample"]) % 5), (second, 0))

    def test_the_group_is_no_feature(self):
        reply = self.validate(features=None, validation={"group_column": "town"}, **LINEAR)
        self.assertNotIn("town", reply["spec"]["features"])
        self.assertIn("group_column", details(reply, "column_left_out"))

    def test_mistakes(self):
        cases = [
            ("/validation", {"folds": 3, "fraction": 0.2}),
            ("/validation/folds", {"folds": 1}),
            ("/validation/folds", {"folds": 3, "time_column": "days"}),
            ("/validation/shuffle", {"time_column": "days", "shuffle": True}),
            ("/validation/fraction", {"group_column": "town", "fraction": 0}),
            ("/validation/time_column", {"time_column": "town"}),
            ("/validation/group_column", {"group_column": "twon"}),
            ("/validation/group_column", {"group_column": "town", "folds": 4}),
        ]
        for pointer, validation in cases:
            with self.subTest(validation):
                self.assert_refused(pointer, validation=validation, **LINEAR)
        self.assert_refused("/validation/folds", dataset=self.upload(self.rows[:8]), validation={"folds": 9}, **LINEAR)


class FoldsTest(ModellingTest):
    def test_each_row_is_scored_by_the_model_that_did_not_see_it(self):
        spec = {"target": "sales", **LINEAR, "features": ["a", "b", "noise"]}
        job = self.train(**spec, validation={"folds": 3, "shuffle": False})
        errors, members = [], []
        for first in range(0, 240, 80):
            held, rest = self.rows[first : first + 80], self.rows[:first] + self.rows[first + 80 :]
            member = self.train(**spec, dataset=self.upload(rest), **ALL_ROWS)
            members.append([prediction["value"] for prediction in self.predictions(member)])
            errors += [(value - row["sales"]) ** 2 for value, row in zip(members[-1][first:], held, strict=False)]
        self.assert_close(job["result"]["validation"]["rmse"], math.sqrt(mean(errors)), 1e-5)
        self.assert_close(job["result"]["baseline"]["r2"], 0)
        means = [mean(values) for values in zip(*members, strict=True)]
        self.assert_close([prediction["value"] for prediction in self.predictions(job)], means, 1e-5)
        self.assertEqual([entry["column"] for entry in job["result"]["importance"]], ["a", "b", "noise"])
        self.assertEqual(set(self.variables(job)), {"linear/kernel", "linear/bias"})

    def test_the_mean_of_the_members_outputs_predicts(self):
        job = self.train(model=network(8, 1), **THREE_FOLDS, **SHORT)
        variables, logits = self.variables(job), []
        for fold in (1, 2, 3):
            own = {name[7:]: values for name, values in variables.items() if name.startswith(f"fold_{fold}/")}
            start = {"init": {"variables": own}, "training": {"epochs": 0}}
            member = self.train(model=network(8, 1), **start, **ALL_ROWS)
            logits.append([row["output"][0] for row in self.predictions(member, query="?layer=dense_2")])
        self.assertNotEqual(logits[0], logits[1])
        expected = [sigmoid(mean(row)) for row in zip(*logits, strict=True)]
        self.assert_close([row["probabilities"]["yes"] for row in self.predictions(job)], expected, 1e-5)
        self.assert_repeats(job)
        again = self.train(init={"from": job["id"]}, training={"epochs": 0})
        self.assertEqual(self.predictions(again), self.predictions(job))
        self.assertIn("members_left_out", codes(self.validate(init={"from": job["id"]}, **ALL_ROWS)))

    def test_every_fold_is_reported(self):
        job = self.train(target="size", model=network(8, 3), **THREE_FOLDS, **SHORT)
        metrics, folds = self.metrics(job), job["result"]["folds"]
        self.assertEqual(
            [(epoch["fold"], epoch["epoch"], epoch["step"]) for epoch in metrics["epochs"]],
            [(1 + place // 3, 1 + place % 3, 5 * (place + 1)) for place in range(9)],
        )
        self.assertEqual([step["step"] for step in metrics["steps"]], list(range(1, 46)))
        self.assertEqual([fold["validation"] for fold in folds], [e["validation"] for e in metrics["epochs"][2::3]])
        self.assert_close(job["result"]["validation"]["loss"], mean(fold["validation"]["loss"] for fold in folds), 1e-6)
        self.assertEqual((job["progress"]["fraction"], job["progress"]["fold"], job["progress"]["step"]), (1, 3, 45))
        self.assertEqual(sum(map(sum, self.summary(job)["validation"]["confusion_matrix"])), len(self.rows))

    def test_folds_of_different_lengths_each_have_one_cosine(self):
        job = self.train(dataset=self.upload(self.rows[:49]), model=network(4, 1), **THREE_FOLDS, **SHORT)
        rates = [step["learning_rate"] for step in self.metrics(job)["steps"]]
        for own in (rates[:3], rates[3:9], rates[9:]):
            self.assertEqual((own, own[-1]), (sorted(set(own), reverse=True), 0))
        self.assert_repeats(job)

    def test_auc_needs_both_classes_in_every_fold(self):
        rows = self.rows[:160] + [{**row, "open": "yes"} for row in self.rows[160:]]
        spec = {"validation": {"folds": 3, "shuffle": False}, "training": {"early_stopping": {"metric": "auc"}}}
        self.assert_refused("/training/early_stopping/metric", dataset=self.upload(rows), **spec, **LINEAR)

    def test_the_memory_holds_all_the_members(self):
        plan = self.validate(model=network(1000, 1000, 1), validation={"folds": 50})
        self.assertGreater(plan["memory_bytes"], 50 * 4 * plan["summary"]["total_params"])

    def test_a_gaussian_process_has_the_points_that_every_fold_can_fill(self):
        rows = [{"x": min(index, 20), "y": math.sin(min(index, 20) / 3)} for index in range(29, -1, -1)]
        spec = {"dataset": self.upload(rows), "target": "y", "features": ["x"], "model": {"type": "gp"}}
        job = self.train(**spec, validation={"folds": 3, "shuffle": False}, training={"epochs": 100})
        self.assertEqual(job["spec"]["model"]["inducing_points"], 11)
        (prediction,) = self.predictions(job, [{"x": 12}])
        self.assertLess(abs(prediction["value"] - math.sin(4)), 3 * prediction["std"])

    def test_a_stop_or_the_time_limit_ends_all_the_folds(self):
        spec = endless_job(self.spec()["dataset"], target="open", features=["a", "b"], **THREE_FOLDS)
        limited = self.server.train({**spec, "max_runtime_seconds": 0.2})
        stopped = self.server.submit(spec)
        eventually(lambda: self.server.job(stopped)["progress"]["step"] > 0)
        self.server.post(f"/v1/jobs/{stopped}/stop")
        for job, reason in ((limited, "time_limit"), (self.server.wait(stopped), "stopped")):
            self.assertEqual((job["result"]["stop_reason"], len(job["result"]["folds"])), (reason, 1))
            self.assertIn("1 of its 3", details(job, "unfinished_folds"))
            self.assertEqual(len(self.predictions(job)), len(self.rows))


class PublishingTest(ModellingTest):
    def test_the_current_model_is_scored_on_the_finished_folds(self):
        current = self.train(**LINEAR, dataset=self.upload(shops(240, seed=1)), publish={"name": "cut"})
        spec = endless_job(self.spec()["dataset"], target="open", features=["a", "b"], max_runtime_seconds=0.1)
        validation, publish = {"folds": 2, "shuffle": False}, {"name": "cut", "if_better": "log_loss"}
        outcome = self.server.train({**spec, "validation": validation, "publish": publish})["result"]["publish"]
        self.assert_close(outcome["previous_score"], self.evaluate(current, self.rows[:120])["metrics"]["log_loss"])

    def test_regressions_on_different_scales_are_compared_in_the_same_units(self):
        spec = {"target": "sales", **LINEAR, "publish": {"name": "scaled", "if_better": "loss"}}
        wild = [{**row, "sales": row["sales"] + (-1) ** index * 1e5} for index, row in enumerate(self.rows)]
        self.train(**spec, dataset=self.upload(wild))
        job = self.train(**spec)
        self.assertEqual((job["spec"]["publish"]["if_better"], job["result"]["publish"]["version"]), ("rmse", 2))

    def compare(self, current, new, metric):
        """The outcome of a linear model's attempt to replace another, each with its own changes."""
        self.train(**{**LINEAR, **current}, publish={"name": "rival"})
        return self.train(**{**LINEAR, **new}, publish={"name": "rival", "if_better": metric})["result"]["publish"]

    def test_a_model_of_something_else_is_not_replaced(self):
        for cause, metric, current, new in [
            ('"sales"', "rmse", {"target": "sales"}, {"target": "rent"}),
            ("regression", "accuracy", {"target": "weight"}, {"target": "weight", "task": "multiclass"}),
            ("positive class", "f1", {"positive_class": "no"}, {}),
        ]:
            with self.subTest(cause):
                outcome = self.compare(current, new, metric)
                self.assertEqual((outcome["version"], outcome["previous_score"]), (None, None))
                self.assertIn(cause, outcome["detail"])

    def test_both_models_are_scored_by_one_measure(self):
        """Two models that say the same, whatever their weights and losses."""
        untrained = {"training": {"epochs": 0}, "validation": {"fraction": 0.5}}
        for current, new in [
            ({"target": "sales", "sample_weight": "days", **untrained}, {"target": "sales", **untrained}),
            ({"target": "size", "model": {"type": "linear", "multiclass": "ovr"}, **untrained}, {"target": "size"}),
        ]:
            with self.subTest(current):
                outcome = self.compare(current, {**new, **untrained}, "loss")
                self.assert_close(outcome["previous_score"], outcome["score"])


class WarningsTest(ModellingTest):
    def test_rare_classes_are_named(self):
        rare = ["huge", "tiny", "tiny"]
        rows = [{**row, "size": size} for row, size in zip(self.rows, rare, strict=False)] + self.rows[3:]
        spec = {"dataset": self.upload(rows), "target": "size", **LINEAR}
        self.assertIn('"huge" (1 row)', details(self.validate(**spec), "rare_classes"))
        self.assertIn('"huge" (1 row), "tiny" (2 rows)', details(self.train(**spec, **THREE_FOLDS), "rare_classes"))
        self.assertEqual(codes(self.validate(target="size", **LINEAR, **THREE_FOLDS)), [])

    def test_a_split_far_from_what_was_asked_is_reported(self):
        dataset = self.upload([{**row, "days": min(index, 5)} for index, row in enumerate(self.rows)])
        for validation in ({"time_column": "days"}, {"group_column": "days", "folds": 3}):
            self.assertIn("lopsided_split", codes(self.validate(dataset=dataset, validation=validation, **LINEAR)))
            self.assertEqual(codes(self.validate(validation=validation, **LINEAR)), [])

    def test_every_fold_needs_rows_that_weigh_something(self):
        def weighing(rows):
            weighed = [{**row, "weight": int(index in rows)} for index, row in enumerate(self.rows)]
            return {"dataset": self.upload(weighed), "sample_weight": "weight", **LINEAR}

        folds = {"folds": 3, "shuffle": False}
        self.assertIn("fold 3", self.assert_refused("/sample_weight", **weighing(range(160, 240)), validation=folds))
        for validation in (folds, {"shuffle": False}):
            reply = self.validate(**weighing(range(160)), validation=validation)
            self.assertEqual(codes(reply), ["weightless_validation"])
        job = self.train(
            **{**weighing(range(80, 240)), "model": {"type": "auto", "candidates": ["sparse", "smooth"]}},
            validation=folds,
            **SHORT,
        )
        self.assertNotIn(None, [candidate["loss"] for candidate in job["result"]["candidates"]])

    def test_features_that_give_the_target_away_are_named(self):
        rows = sorted(shops(600), key=lambda row: (row["open"], row["sales"]))
        for row in rows:
            is_open = row["open"] == "yes"
            row.update(closed_on=None if is_open else row["a"], state=f"{is_open}{row['days']}")
            row.update(tax=math.exp(row["sales"] / 100))
        features = ["a", "b", "town", "days", "closed_on", "state", "tax"]
        spec = {"dataset": self.upload(rows), "features": features, **LINEAR}
        for target, leaks in (("open", ["closed_on", "state"]), ("sales", ["tax"]), ("visits", [])):
            found = details(self.validate(**spec, target=target), "target_leak")
            self.assertEqual([name for name in features if f'"{name}"' in found], leaks)

    def test_a_model_that_learns_nothing_is_reported(self):
        for changes in ({}, THREE_FOLDS, {"target": "sales"}, {"class_weight": "balanced", **THREE_FOLDS}):
            with self.subTest(changes):
                self.assertEqual(
                    codes(self.train(features=["noise"], **LINEAR, **changes)), ["no_better_than_baseline"]
                )
                self.assertEqual(codes(self.train(**LINEAR, **changes)), [])
