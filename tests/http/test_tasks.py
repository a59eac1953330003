"""Each task with its losses, weights and metrics, and data that is odd but legal."""

import math
import random

from modelling import ALL_ROWS, ModellingTest, codes, dense, graph, mean, npy

BRIEF = {"training": {"epochs": 3}}


class Metrics(ModellingTest):
    """Each is worked out again from the predictions."""

    weights = [row["weight"] for row in ModellingTest.rows]

    def weighted(self, values):
        return mean(values, self.weights)

    def test_binary(self):
        job = self.train(model="linear", sample_weight="weight", positive_class="no")
        chances = [found["probabilities"]["no"] for found in self.predictions(job)]
        pairs = [(chance, row["open"] == "no") for chance, row in zip(chances, self.rows, strict=True)]
        hits = self.weighted(chance > 0.5 and truth for chance, truth in pairs)
        metrics = self.evaluate(job)["metrics"]
        log_loss = self.weighted(-math.log(chance if truth else 1 - chance) for chance, truth in pairs)
        self.assert_close([metrics["loss"], metrics["log_loss"]], [log_loss] * 2)
        self.assert_close(metrics["accuracy"], self.weighted((chance > 0.5) == truth for chance, truth in pairs))
        self.assert_close(metrics["f1"], 2 * hits / self.weighted((chance > 0.5) + truth for chance, truth in pairs))
        rows = list(zip(pairs, self.weights, strict=True))
        duels = [(p > q, v * w) for (p, is_no), v in rows if is_no for (q, other_is_no), w in rows if not other_is_no]
        self.assert_close(metrics["auc"], mean(*zip(*duels, strict=True)))

    def test_multiclass(self):
        for kind in ("softmax", "ovr"):
            job = self.train(target="size", model={"type": "linear", "multiclass": kind})
            found, reply = self.predictions(job), self.evaluate(job)
            self.assertEqual(reply["classes"], ["large", "medium", "small"])
            self.assert_close(sum(found[0]["probabilities"].values()), 1)
            pairs = [(row["size"], one["label"]) for row, one in zip(self.rows, found, strict=True)]
            matrix = [[pairs.count((actual, label)) for label in reply["classes"]] for actual in reply["classes"]]
            self.assertEqual(reply["confusion_matrix"], matrix)
            scores = [2 * matrix[i][i] / (sum(matrix[i]) + sum(row[i] for row in matrix)) for i in range(3)]
            self.assert_close(reply["metrics"]["f1"], mean(scores))
            self.assertGreater(job["result"]["validation"]["accuracy"], job["result"]["baseline"]["accuracy"] + 0.2)

    def test_regression_is_scored_in_its_own_units(self):
        job = self.train(target="sales", model="linear", sample_weight="weight", **ALL_ROWS)
        errors = [one["value"] - row["sales"] for one, row in zip(self.predictions(job), self.rows, strict=True)]
        center = self.weighted(row["sales"] for row in self.rows)
        variance = self.weighted((row["sales"] - center) ** 2 for row in self.rows)
        squared, metrics = self.weighted(error**2 for error in errors), self.evaluate(job)["metrics"]
        expected = [math.sqrt(squared), self.weighted(map(abs, errors)), 1 - squared / variance]
        self.assert_close([metrics["rmse"], metrics["mae"], metrics["r2"]], expected)
        self.assert_close([job["result"]["baseline"][name] for name in ("rmse", "r2")], [math.sqrt(variance), 0])

    def test_counts_follow_their_exposure(self):
        job = self.train(target="visits", exposure="days", model="linear")
        self.assertEqual((job["spec"]["task"], job["spec"]["loss"]), ("count", "poisson"))
        pairs = [(row["visits"], one["value"]) for one, row in zip(self.predictions(job), self.rows, strict=True)]
        deviance = mean(2 * ((y and y * math.log(y / rate)) - y + rate) for y, rate in pairs)
        self.assert_close(self.evaluate(job)["metrics"]["deviance"], deviance)
        day, week = self.predictions(job, [{**self.rows[0], "days": days} for days in (1, 7)])
        self.assert_close(week["value"], 7 * day["value"])
        self.assertIn("absent_exposure", codes(self.evaluate(job, [{"a": 0, "visits": 1}])))

    def test_several_targets(self):
        job = self.train(target=["sales", "rent"], model="linear", regularization={})
        alone = [self.train(target=name, model="linear", regularization={}) for name in ("sales", "rent")]
        self.assert_close(
            self.predictions(job)[0]["values"], [self.predictions(one)[0]["value"] for one in alone], 1e-5
        )


class Choices(ModellingTest):
    def test_the_task_follows_the_target(self):
        for changes, task in [
            ({}, "binary"),
            ({"target": "size"}, "multiclass"),
            ({"target": "weight"}, "regression"),
            ({"target": "weight", "model": graph(dense(4))}, "multiclass"),
            ({"target": "visits", "loss": "poisson"}, "count"),
        ]:
            self.assertEqual(self.validate(**changes)["spec"]["task"], task, changes)
        self.assertEqual(codes(self.validate(target="weight")), ["maybe_classes"])

    def test_a_job_that_says_little_beats_the_baseline_and_repeats(self):
        for changes in [
            {},
            {"target": "size"},
            {"target": ["sales", "rent"]},
            {"target": "visits", "exposure": "days"},
        ]:
            with self.subTest(**changes):
                job = self.train(**changes, training={"epochs": 10, "early_stopping": {}})
                self.assertLess(job["result"]["validation"]["loss"], job["result"]["baseline"]["loss"] - 0.05)
                self.assertEqual(job["warnings"], [])
                self.assert_repeats(job)

    def test_large_counts_are_learnt_without_alarm(self):
        rows = [{**row, "visits": round(1e6 * math.exp(row["a"] / 4))} for row in self.rows]
        job = self.train(dataset=self.upload(rows), target="visits", task="count", training={"epochs": 20})
        self.assertGreater(job["result"]["validation"]["r2"], 0.9)
        self.assertEqual(codes(job), ["target_leak"])

    def test_the_chosen_network_suits_lbfgs(self):
        layers = self.validate(optimizer="lbfgs")["spec"]["model"]["layers"]
        self.assertEqual({layer["type"] for layer in layers}, {"dense"})

    def test_a_weight_counts_as_copies_of_its_row(self):
        common = {"model": "linear", "features": ["a", "b"], "regularization": {}, **ALL_ROWS}
        for changes, copies in [
            ({"sample_weight": "weight"}, lambda row: row["weight"]),
            ({"class_weight": {"yes": 3}}, lambda row: 3 if row["open"] == "yes" else 1),
        ]:
            copied = self.train(dataset=self.upload([row for row in self.rows for _ in range(copies(row))]), **common)
            chances = [
                self.predictions(job)[0]["probabilities"]["yes"] for job in (copied, self.train(**changes, **common))
            ]
            self.assert_close(*chances, 1e-5)

    def test_balanced_classes_have_even_odds(self):
        job = self.train(target="size", model="linear", frozen=["linear/kernel"], class_weight="balanced")
        self.assert_close(list(self.predictions(job)[0]["probabilities"].values()), [1 / 3] * 3, 1e-5)

    def test_robust_losses_resist_outliers(self):
        dataset = self.upload([{"a": a % 10, "y": 500 if a % 50 == 9 else a % 10} for a in range(200)])
        common = {"dataset": dataset, "target": "y", "features": ["a"], "model": "linear", **ALL_ROWS}
        slopes = [
            self.summary(self.train(loss=loss, **common))["coefficients"][0]["values"][0]
            for loss in ("absolute_error", "huber", "squared_error")
        ]
        self.assert_close(slopes[0], 1, 1e-3)
        self.assertLess(slopes[1], slopes[2] / 2)


class OddData(ModellingTest):
    def test_one_row(self):
        job = self.train(dataset=self.upload(self.rows[:1]), target="sales", model="linear")
        self.assertIsNone(job["result"]["validation"])
        self.assert_close(self.predictions(job)[0]["value"], self.rows[0]["sales"])

    def test_ids_constants_and_rows_without_a_target_are_reported(self):
        rows = [
            {"id": i, "same": 1, "blank": "", "a": row["a"], "open": row["open"] * (i > 5)}
            for i, row in enumerate(self.rows)
        ]
        reply = self.validate(dataset=self.upload(rows), features=None)
        self.assertEqual(reply["spec"]["features"], ["a"])
        self.assertCountEqual(codes(reply), ["rows_without_target"] + ["column_left_out"] * 3)
        self.assertIn("6 rows have no target", str(reply["warnings"]))

    def test_units_change_nothing(self):
        def loss_with(unit):
            rows = [{**row, "a": row["a"] * unit, "weight": row["weight"] * unit, "blank": ""} for row in self.rows]
            weights = {"sample_weight": "weight", "class_weight": {"no": unit / 2, "yes": unit}}
            result = self.train(dataset=self.upload(rows), features=["a", "blank"], **weights, **BRIEF)["result"]
            return [result["validation"]["loss"], result["validation"]["auc"]]

        self.assert_close([loss_with(1e300), loss_with(1e-300)], [loss_with(1)] * 2, 1e-3)

    def test_one_class_in_validation(self):
        rows = sorted(self.rows, key=lambda row: row["open"])
        sorted_split = {"dataset": self.upload(rows), "validation": {"shuffle": False}}
        job = self.train(model="linear", **sorted_split)
        self.assertIsNone(job["result"]["validation"]["auc"])
        self.assertIn("one_class_in_validation", codes(job))
        self.assert_refused(
            "/training/early_stopping/metric", training={"early_stopping": {"metric": "auc"}}, **sorted_split
        )

    def test_gaps_in_a_tensor_read_as_zero(self):
        generator = random.Random(1)
        values = [generator.choice([math.nan, math.inf, 1, -1, 0.5]) for _ in range(40 * 6)]

        def trained(values):
            dataset = self.upload_arrays(t=npy((40, 2, 3), values), open=npy((40,), [0, 1] * 20))
            return self.train(dataset=dataset, features=None, **BRIEF)["result"]

        self.assertEqual(trained(values), trained([value if math.isfinite(value) else 0 for value in values]))

    def test_ids_are_known_by_their_names_too(self):
        names = ["order_id", "PassengerId", "paid"]
        rows = [{**dict.fromkeys(names, 7 * i % 41 * 9), "open": row["open"]} for i, row in enumerate(self.rows[:41])]
        self.assertEqual(self.validate(dataset=self.upload(rows), features=None)["spec"]["features"], ["paid"])

    def test_rows_that_a_model_can_use_only_in_part(self):
        counts = self.train(target="visits", exposure="days", model="linear")
        row = {**self.rows[0], "days": 1}
        reply = self.server.predict(counts["id"], [{**row, "days": None}, row])
        self.assertEqual((codes(reply), reply["predictions"][0]), (["absent_exposure"], reply["predictions"][1]))
        response = self.server.request("POST", f"/v1/models/{counts['id']}/predict", {"rows": [{**row, "days": 0}]})
        self.assert_problem(response, 422, "invalid_exposure")
        scores = self.evaluate(self.train(model="linear"), [row, {**row, "open": "maybe"}])
        self.assertEqual((scores["rows"], codes(scores)), (1, ["unknown_class"]))

    def test_names_may_hold_anything(self):
        column, target, name = 'größe/~"<b>%s', "是否 %n", "<script>층"
        rows = [{column: row["a"], target: {"yes": "是", "no": "<no>"}[row["open"]]} for row in self.rows]
        job = self.train(
            dataset=self.upload(rows), target=target, features=[column], model=graph(dense(1, name=name)), **BRIEF
        )
        self.assertEqual(list(self.variables(job)), [f"{name}/kernel", f"{name}/bias"])
        self.assertEqual(list(self.predictions(job, rows[:1])[0]["probabilities"]), ["<no>", "是"])
        self.assert_repeats(job)
