"""Scores that no choice has seen, their standard errors, calibration, and copies of a row."""

import math
import random

from harness import ENDLESS_EPOCHS, network
from modelling import ModellingTest, codes, dense, graph, mean, npy, shops

LINEAR = {"model": {"type": "linear"}}
ADAM = {"optimizer": {"type": "adam", "learning_rate": 0.02}}
MEMORISER = {"model": network(64, 1), **ADAM, "training": {"epochs": 40, "batch_size": 32}}


def tosses(count, seed=0):
    """Six measurements, and a target that has nothing to do with them."""
    generator = random.Random(seed)
    return [
        {**{name: round(generator.gauss(0, 1), 3) for name in "abcdef"}, "y": generator.choice(["heads", "tails"])}
        for _ in range(count)
    ]


def shuffled(rows):
    return random.Random(0).sample(rows, len(rows))


class ScoresTest(ModellingTest):
    def on(self, rows):
        return {"dataset": self.upload(rows), "target": "y", "features": None}


class CorrectionTest(ScoresTest):
    def mean_aucs(self, **spec):
        """Corrected and not, over several tables of coin tosses."""
        results = [self.train(**self.on(tosses(60, seed)), **spec)["result"] for seed in range(12)]
        return (
            mean([result["validation"]["auc"] for result in results]),
            mean([result.get("uncorrected", result["validation"])["auc"] for result in results]),
        )

    def test_the_luckiest_epoch_does_not_flatter_coin_tosses(self):
        training = {"epochs": 30, "batch_size": 4, "early_stopping": {"metric": "auc", "patience": 30}}
        restless = {"model": network(8, 1), "optimizer": {"type": "adam", "learning_rate": 0.3}, "training": training}
        for validation in ({"fraction": 0.4}, {"folds": 3}):
            corrected, own = self.mean_aucs(validation=validation, **restless)
            self.assertGreater(own, corrected + 0.08)
            self.assertAlmostEqual(corrected, 0.5, delta=0.08)

    def test_the_luckiest_candidate_does_not_flatter_coin_tosses(self):
        training = {"epochs": 2, "early_stopping": {"restore_best": False}}
        model = {"type": "auto", "candidates": ["selective", "smooth", "sparse"]}
        spec = {"model": model, "training": training, "validation": {"folds": 2}}
        results = [self.train(**self.on(tosses(40, seed)), **spec)["result"] for seed in range(4)]
        rises = [result["validation"]["loss"] - result["uncorrected"]["loss"] for result in results]
        self.assertGreater(mean(rises), 0)

    def test_with_nothing_chosen_the_scores_are_the_models_own(self):
        other = shops(150, seed=1)
        job = self.train(**LINEAR, validation={"dataset": self.upload(other)})
        result, own = job["result"], self.evaluate(job, other)["metrics"]
        self.assertNotIn("uncorrected", result)
        self.assert_close(list(result["validation"].values()), list(own.values()))
        self.assertEqual((result["validation_rows"], codes(job)), (150, []))

    def test_a_held_out_row_does_not_earn_its_own_level_an_input(self):
        """Each pair of rows shares a level and a coin toss, and a level needs two training rows."""
        rows = [{"pair": f"p{index}", **row} for index, row in enumerate(tosses(60))] * 2
        rows = [{"pair": row["pair"], "a": index % 11 + index / 1000, "y": row["y"]} for index, row in enumerate(rows)]
        spec = {**self.on(rows), **LINEAR, "features": ["pair", "a"], "validation": {"folds": 10}}
        for min_count, bounds in [(1, (0.85, 1)), (2, (0, 0.65))]:
            encoding = {"columns": {"pair": {"encoding": "one_hot", "min_count": min_count}}}
            auc = self.train(**spec, preprocessing=encoding)["result"]["validation"]["auc"]
            self.assertTrue(bounds[0] <= auc <= bounds[1], (min_count, auc))

    def test_a_killed_job_has_the_same_scores_and_model(self):
        training = {"epochs": 10, "batch_size": "full", "checkpoint_seconds": 0}
        training["early_stopping"] = {"patience": 10, "calibrate": True}
        spec = self.spec(
            **self.on(tosses(60)), model=network(16, 1), **ADAM, training=training, validation={"folds": 2}
        )
        undisturbed = self.server.train(spec)
        with self.server.held_job(spec, before="round_2/trace") as job:
            self.server.freeze_worker(job, "round_2/checkpoint.previous")
            self.server.signal_worker(job)
        resumed = self.server.wait(job)
        self.assertIn("uncorrected", resumed["result"])
        self.assertEqual((resumed["attempts"], resumed["result"]), (2, undisturbed["result"]))
        self.assertEqual(self.variables(resumed), self.variables(undisturbed))


class StandardErrorTest(ScoresTest):
    def test_an_accuracy_has_the_binomial_error(self):
        for rows, validation, held in [(1000, {"fraction": 0.4}, 400), (300, {"folds": 3}, 300)]:
            result = self.train(dataset=self.upload(shops(rows)), validation=validation, **LINEAR)["result"]
            accuracy, errors = result["validation"]["accuracy"], result["standard_error"]
            self.assertEqual((list(errors), result["validation_rows"]), (list(result["validation"]), held))
            self.assertAlmostEqual(errors["accuracy"] / math.sqrt(accuracy * (1 - accuracy) / held), 1, delta=0.2)

    def test_the_rows_of_a_group_count_as_one(self):
        rows = [{**row, "shop": index} for index, row in enumerate(shops(200)) for _ in range(9)]
        validation = {"group_column": "shop", "fraction": 0.5}
        result = self.train(dataset=self.upload(rows), validation=validation, **LINEAR)["result"]
        accuracy = result["validation"]["accuracy"]
        expected = math.sqrt(accuracy * (1 - accuracy) / 100)
        self.assertAlmostEqual(result["standard_error"]["accuracy"] / expected, 1, delta=0.2)

    def test_there_is_none_without_validation_rows(self):
        result = self.train(validation={"fraction": 0}, **LINEAR)["result"]
        self.assertEqual((result["standard_error"], result["validation_rows"]), (None, 0))


class CalibrationTest(ScoresTest):
    def test_a_temperature_softens_the_saved_model_and_changes_no_label(self):
        other = shops(300, seed=1)
        for target, width in [("open", 1), ("size", 3)]:
            spec = {"target": target, "model": network(64, 64, width), **ADAM}
            spec |= {"dataset": self.upload(shops(80)), "validation": {"dataset": self.upload(other)}}
            stopping = {"patience": 100, "restore_best": False}
            plain, calibrated = (
                self.train(**spec, training={"epochs": 60, "early_stopping": {**stopping, "calibrate": calibrates}})
                for calibrates in (False, True)
            )
            before, after = (self.evaluate(job, other)["metrics"] for job in (plain, calibrated))
            self.assertGreater(calibrated["result"]["temperature"], 2)
            self.assertLess(after["log_loss"], 0.7 * before["log_loss"])
            self.assertEqual(after["accuracy"], before["accuracy"])
            self.assert_close(after["log_loss"], calibrated["result"]["uncorrected"]["log_loss"], 1e-5)
            self.assert_close(after["log_loss"], self.metrics(calibrated)["epochs"][-1]["validation"]["log_loss"], 1e-5)
            self.assertGreater(calibrated["result"]["validation"]["log_loss"], after["log_loss"])
            # It is overconfident, but has learnt something.
            self.assertGreater(before["log_loss"], plain["result"]["baseline"]["log_loss"])
            self.assertNotIn("no_better_than_baseline", codes(plain))

    def test_it_is_refused_where_it_cannot_work(self):
        training = {"early_stopping": {"calibrate": True}}
        cases = [
            {"target": "sales", "model": network(4, 1)},
            {"model": graph(dense(1, "tanh"))},
            {"model": network(4, 1), "frozen": ["dense_2"]},
            LINEAR,
        ]
        for changes in cases:
            self.assert_refused("/training/early_stopping/calibrate", training=training, **changes)

    def test_a_few_pictures_do_not_choose_the_epoch(self):
        generator = random.Random(0)
        pixels = [generator.randrange(256) for _ in range(300 * 16 * 16)]
        labels = [index % 2 for index in range(300)]
        dataset = self.upload_arrays(image=npy((300, 16, 16), pixels, "B"), y=npy((300,), labels))
        for fraction, restores in [(0.2, False), (0.4, True)]:
            spec = self.validate(dataset=dataset, target="y", features=None, validation={"fraction": fraction})["spec"]
            stopping = spec["training"]["early_stopping"]
            self.assertEqual((stopping["calibrate"], stopping["restore_best"]), (True, restores))

    def test_epochs_are_only_a_budget_to_the_auto_model(self):
        job = self.train(training={"epochs": 4})
        self.assertEqual(len(job["result"]["folds"]), 5)
        self.assertGreater(len(job["result"]["candidates"]), 1)
        epochs = [epoch["epoch"] for epoch in self.metrics(job)["epochs"] if epoch["candidate"] != "linear"]
        self.assertEqual(max(epochs), 4)
        one = {"type": "auto", "candidates": ["selective"]}
        training = self.validate(model=one, training={"epochs": 4})["spec"]["training"]
        self.assertEqual((training["epochs"], training["early_stopping"]["calibrate"]), (4, True))
        own = self.validate(model=network(4, 1), training={"epochs": 4})["spec"]
        self.assertNotIn("early_stopping", own["training"])


class CopiesTest(ScoresTest):
    def test_the_scores_keep_copies_together_and_the_model_does_not(self):
        data = self.on(shuffled(tosses(100) * 4))
        for validation, fits in [({"fraction": 0.3}, 1), ({"folds": 2}, 2)]:
            job = self.train(**data, **MEMORISER, validation=validation)
            result = job["result"]
            self.assertIn("copied_rows", codes(job))
            self.assertTrue(result["copies_kept_together"])
            self.assertLess(result["validation"]["accuracy"], 0.7)
            self.assertGreater(result["uncorrected"]["accuracy"], 0.85)
            self.assertGreater(self.evaluate(job, tosses(100))["metrics"]["accuracy"], 0.9)
            self.assertEqual(len(self.metrics(job)["epochs"]), 40 * fits)

    def test_a_job_that_is_stopped_first_says_so(self):
        job = self.server.submit(
            self.spec(**self.on(tosses(50) * 2), **MEMORISER | {"training": {"epochs": ENDLESS_EPOCHS}})
        )
        self.server.wait_for_step(job)
        self.server.post(f"/v1/jobs/{job}/stop")
        stopped = self.server.wait(job)
        self.assertIn("copies_not_kept_together", codes(stopped))
        self.assertNotIn("copies_kept_together", stopped["result"])

    def test_rows_that_agree_by_chance_are_not_copies(self):
        generator = random.Random(0)

        def customer():
            city, plan = generator.randrange(40), generator.randrange(3)
            place = {"city": f"c{city}", "state": f"s{city // 4}", "people": 1000.5 * city, "coast": int(city < 8)}
            return {**place, "plan": f"p{plan}", "y": ["stays", "leaves"][(city + plan) % 3 == 0]}

        def flags():
            common = generator.random() < 0.5
            row = {name: int(common != (generator.random() < 0.1)) for name in "abcdefghij"}
            return {**row, "y": generator.choice(["heads", "tails"])}

        grid = [{"a": index % 10, "b": index % 7, "y": index % 10 + index % 7 / 10} for index in range(700)]
        for rows in ([customer() for _ in range(900)], [flags() for _ in range(900)], grid):
            self.assertNotIn("copied_rows", codes(self.validate(**self.on(rows), **LINEAR)))
            other = {"dataset": self.upload(rows[600:])}
            reply = self.validate(**self.on(rows[:600]), **LINEAR, validation=other)
            self.assertNotIn("validation_overlap", codes(reply))

    def test_a_survey_and_a_rounded_measurement_have_no_copies(self):
        generator = random.Random(0)

        def answers():
            mood = generator.gauss(3, 1.3)
            row = {name: min(5, max(1, round(generator.gauss(mood, 0.4)))) for name in "abcdefghij"}
            return {**row, "y": int(generator.gauss(mood, 0.6) > 3)}

        doses = [{"dose": tenths / 10, "y": tenths // 2 % 2} for tenths in generator.choices(range(40), k=400)]
        for rows in ([answers() for _ in range(1500)], doses):
            self.assertNotIn("copied_rows", codes(self.validate(**self.on(rows), **LINEAR)))

    def test_copies_of_many_categories_are_found(self):
        generator = random.Random(0)
        rows = [{**{name: generator.choice("uvwxyz") for name in "abcdefgh"}, "y": row["y"]} for row in tosses(200)]
        self.assertIn("copied_rows", codes(self.validate(**self.on(rows + rows[:40]), **LINEAR)))

    def test_a_validation_dataset_that_overlaps_is_named(self):
        rows = tosses(300)
        reordered = [dict(reversed(row.items())) for row in shuffled(rows[170:])]
        reply = self.validate(**self.on(rows[:200]), **LINEAR, validation={"dataset": self.upload(reordered)})
        self.assertEqual(codes(reply), ["validation_overlap"])
        self.assertIn("about 30 of its 130 rows", reply["warnings"][0]["detail"])
