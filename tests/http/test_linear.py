"""Linear models reach the optimum, whatever their columns' units, and say what they found."""

import math
import random

from harness import SANITIZER
from modelling import ALL_ROWS, UNSCALED, ModellingTest, codes, mean, sigmoid

NUMBERS = ["a", "b", "noise"]


class Linear(ModellingTest):
    def fit(self, **changes):
        job = self.train(**{"model": "linear", "features": NUMBERS, "regularization": {}, **ALL_ROWS, **changes})
        self.assertEqual((job["spec"]["optimizer"]["type"], job["result"]["stop_reason"]), ("lbfgs", "converged"))
        return job

    def coefficients(self, job):
        summary = self.summary(job)
        return [found["values"][0] for found in summary["coefficients"]], summary["intercept"][0]

    def slopes(self, job, error_of):
        """Of the mean loss, along each coefficient and then along the intercept."""
        weights, intercept = self.coefficients(job)
        inputs = [[row[name] for name in NUMBERS] + [1] for row in self.rows]
        outputs = [sum(w * x for w, x in zip([*weights, intercept], xs, strict=True)) for xs in inputs]
        errors = list(map(error_of, outputs, self.rows))
        return [mean(error * xs[i] for error, xs in zip(errors, inputs, strict=True)) for i in range(4)]

    def test_the_listed_coefficients_are_an_optimum_in_the_columns_own_units(self):
        for changes, error_of in [
            ({}, lambda z, row: sigmoid(z) - (row["open"] == "yes")),
            ({"positive_class": "no"}, lambda z, row: sigmoid(z) - (row["open"] == "no")),
            ({"target": "sales"}, lambda z, row: (z - row["sales"]) / 100),
            ({"target": "visits", "exposure": "days"}, lambda z, row: row["days"] * math.exp(z) - row["visits"]),
        ]:
            with self.subTest(**changes):
                self.assert_close(self.slopes(self.fit(**changes), error_of), [0] * 4, 1e-5)

    def test_the_elastic_net_meets_its_conditions_and_names_what_it_removed(self):
        l1, l2 = 0.05, 0.02
        job = self.fit(regularization={"l1": l1, "l2": l2}, **UNSCALED)
        slopes = self.slopes(job, lambda z, row: sigmoid(z) - (row["open"] == "yes"))
        (a, b, noise), _ = self.coefficients(job)
        self.assert_close([slopes[0] + l2 * a + l1, slopes[1] + l2 * b - l1, slopes[3]], [0] * 3, 1e-6)
        self.assertEqual(noise, 0)
        self.assertLess(abs(slopes[2]), l1)
        self.assertEqual([found["removed"] for found in self.summary(job)["coefficients"]], [False, False, True])

    def test_badly_scaled_columns_reach_the_same_optimum_unscaled(self):
        rows = [
            {
                **row,
                "a": row["a"] * 1e-4,
                "b": row["b"] * 1e6,
                "noise": row["noise"] + 2e5,
                "tiny": row["sales"] * 1e-12,
            }
            for row in self.rows
        ]
        dataset = self.upload(rows)
        for changes in [{}, {"target": "sales"}, {"target": "tiny"}, {"target": "visits", "task": "count"}]:
            with self.subTest(**changes):
                scaled, unscaled = (
                    self.coefficients(self.fit(dataset=dataset, **changes, **how))[0] for how in ({}, UNSCALED)
                )
                self.assert_close([one / other for one, other in zip(unscaled, scaled, strict=True)], [1] * 3, 1e-3)

    def test_a_large_intercept_is_not_divergence(self):
        dataset = self.upload([{**row, "sales": 2e9 + 1000 * row["a"]} for row in self.rows])
        weights, intercept = self.coefficients(self.fit(dataset=dataset, target="sales", **UNSCALED))
        self.assert_close([weights[0], intercept], [1000, 2e9], 1e-6)

    def test_levels_are_listed_by_name(self):
        job = self.fit(target="sales", features=["town"], model={"type": "linear", "fit_intercept": False}, **UNSCALED)
        self.assertEqual(list(self.variables(job)), ["linear/kernel"])
        listed = self.summary(job)["coefficients"]
        self.assertEqual(
            [(one["column"], one["level"]) for one in listed], [("town", level) for level in ("east", "north", "west")]
        )
        means = [mean(row["sales"] for row in self.rows if row["town"] == one["level"]) for one in listed]
        self.assert_close([one["values"] for one in listed], means, 1e-6)

    def test_many_levels_stay_sparse_and_take_few_iterations(self):
        generator, count = random.Random(2), 2000 if SANITIZER else 50000
        levels = [*range(count), *(int(count ** generator.random() ** 2) - 1 for _ in range(count // 2))]
        rows = [{"item": f"i{level}", "sales": round(math.sin(level) + generator.gauss(0, 0.3), 2)} for level in levels]
        changes = {"dataset": self.upload(rows), "target": "sales", "features": ["item"], "regularization": None}
        plan = self.validate(model="linear", **ALL_ROWS, **changes)
        self.assertEqual(plan["summary"]["total_params"], count + 1)
        self.assertLess(plan["memory_bytes"], 100e6)
        job = self.fit(**changes)
        self.assertLess(job["result"]["epochs"], 60)
        self.assert_close(self.predictions(job, [{"item": "i1"}])[0]["value"], math.sin(1), 0.1)

    def test_what_lbfgs_cannot_follow_brings_adam(self):
        for changes in [
            {"training": {"batch_size": 32}},
            {"schedule": {"decay": 1}},
            {"regularization": {"proximal": {"mu": 0.1}}},
        ]:
            self.assertEqual(self.validate(model="linear", **changes)["spec"]["optimizer"]["type"], "adam")

    def test_too_few_iterations_are_reported(self):
        job = self.train(model="linear", training={"epochs": 2})
        self.assertEqual(codes(job), ["not_converged"])
        self.assert_repeats(job)
