"""Kernel ridge regression of classes."""

import random

from harness import moons
from modelling import ALL_ROWS, UNSCALED, ModellingTest, mean, shops

RIDGE = {"type": "ridge_classifier", "random_features": 128}


def clusters(sizes, seed):
    """So many rows around the center of each `kind`."""
    fixed, generator = random.Random(0), random.Random(seed)
    centers = [[fixed.gauss(0, 1) for _ in range(16)] for _ in sizes]
    return [
        {"kind": f"k{kind}", **{f"x{i}": round(generator.gauss(it, 0.7), 3) for i, it in enumerate(centers[kind])}}
        for kind, size in enumerate(sizes)
        for _ in range(size)
    ]


class RidgeClassifier(ModellingTest):
    def spec(self, **changes):
        return super().spec(**{"model": RIDGE, **changes})

    def test_it_parts_what_no_line_can(self):
        for positive in ["upper", "lower"]:
            job = self.train(dataset=self.upload(moons()), target="moon", features=["x", "y"], positive_class=positive)
            self.assertGreater(self.evaluate(job, moons(seed=1))["metrics"]["accuracy"], 0.97)
        self.assert_repeats(job)

    def test_its_probabilities_are_as_good_as_the_true_models_with_no_validation(self):
        unseen = shops(2000, seed=1)
        for target in ["open", "size"]:
            ours, linear = (
                self.evaluate(self.train(target=target, model=model, **ALL_ROWS), unseen)["metrics"]["log_loss"]
                for model in [RIDGE, {"type": "linear"}]
            )
            self.assertLess(ours, 1.25 * linear)

    def test_a_rare_class_gets_its_share(self):
        rows = [{**row, "open": "yes" if row["a"] + row["days"] / 4 > 3 else "no"} for row in shops(800)]
        job = self.train(dataset=self.upload(rows), **ALL_ROWS)
        predicted = mean(it["probabilities"]["yes"] for it in self.predictions(job, rows))
        self.assertAlmostEqual(predicted, mean(row["open"] == "yes" for row in rows), delta=0.015)

    def test_one_example_of_a_class_is_enough(self):
        for sizes in [[1] * 30, [1] * 27 + [2] * 3]:
            dataset = self.upload(clusters(sizes, 1))
            job = self.train(dataset=dataset, target="kind", task="multiclass", features=None, **ALL_ROWS)
            scores = self.evaluate(job, clusters([3] * 30, 2))["metrics"]
            self.assertGreater(scores["accuracy"], 0.65)
            self.assertLess(scores["log_loss"], 1.5)

    def test_class_weights_count_as_the_rows_own_would(self):
        dataset = self.upload([{**row, "w": 8 if row["open"] == "no" else 1} for row in self.rows])
        by_class = self.train(dataset=dataset, class_weight={"no": 8, "yes": 1}, **UNSCALED, **ALL_ROWS)
        by_row = self.train(dataset=dataset, sample_weight="w", **UNSCALED, **ALL_ROWS)
        self.assert_close(
            *([it["probabilities"]["no"] for it in self.predictions(job)] for job in [by_class, by_row]), 1e-4
        )

    def test_rows_that_weigh_nothing_teach_nothing(self):
        flipped = [{**row, "moon": "upper" if row["moon"] == "lower" else "lower", "w": 0} for row in moons(400, 2)]
        dataset = self.upload([{**row, "w": 1000} for row in moons()] + flipped)
        job = self.train(dataset=dataset, target="moon", features=["x", "y"], sample_weight="w", **ALL_ROWS)
        self.assertGreater(self.evaluate(job, moons(seed=1))["metrics"]["accuracy"], 0.97)

    def test_going_on_keeps_what_the_new_rows_do_not_show(self):
        moon = {"target": "moon", "features": ["x", "y"], **ALL_ROWS}
        first = self.train(dataset=self.upload(moons()), **moon)
        few = {**moon, "dataset": self.upload([row for row in moons(40, 3) if row["x"] > 0.2]), "model": None}
        unchanged = self.train(**few, init={"from": first["id"]}, training={"epochs": 0})
        self.assertEqual(self.variables(unchanged), self.variables(first))
        further = self.train(**few, init={"from": first["id"]})
        self.assertNotEqual(self.variables(further), self.variables(first))
        self.assertGreater(self.evaluate(further, moons(seed=1))["metrics"]["accuracy"], 0.95)

    def test_mistakes(self):
        self.assertIn("one class for each row", self.assert_refused("/model", target="a", features=["b"]))
        self.assertIn("one pass", self.assert_refused("/optimizer", optimizer={"type": "adam"}))
