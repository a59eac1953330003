"""The auto model of a forecast, and its families: smoothing, trees and an autoregression."""

import json
import math
import random

from test_forecast_calendar import WEEK, day

from modelling import ModellingTest, codes, mean, poisson
from tensor_files import decode, with_checksum

QUICK = {"type": "auto", "effort": "quick"}
TREES = {"type": "series_trees", "rounds": 40, "learning_rate": 0.2, "min_leaf_rows": 20, "samples": 2000}
FAMILIES = [{"type": "smoothing"}, {"type": "autoregression"}, TREES, {**TREES, "start": "smoothing"}]
ALL_ROWS = {"fraction": 0}


def shop(name, days, size=1):
    """An offer sells half as much again, and on some days it is shut."""
    generator = random.Random(name)
    rows = []
    for index in days:
        offer, is_shut = int(generator.random() < 0.2), generator.random() < 0.05
        sales = 0 if is_shut else size * (WEEK[index % 7] + generator.gauss(0, 3)) * (1 + offer / 2)
        rows.append({"date": day(index), "shop": name, "offer": offer, "notice": "shut" * is_shut, "sales": sales})
    return rows


def plan(name, first):
    """An offer on the second day, and shut on the third."""
    return [
        {"date": day(first + i), "shop": name, "offer": int(i == 1), "notice": "shut" * (i == 2), "sales": None}
        for i in range(4)
    ]


PLANNED = [WEEK[0], 1.5 * WEEK[1], 0, WEEK[3]]


class Portfolio(ModellingTest):
    rows = shop("kiosk", range(140)) + shop("nation", range(140), 1e9)

    def spec(self, sequence=None, **changes):
        sequence = {"time": "date", "group": "shop", "horizon": 4, "known": ["offer", "notice"], **(sequence or {})}
        return super().spec(**{"target": "sales", "features": None, "model": QUICK, "sequence": sequence, **changes})

    def test_the_blend_follows_the_plan_of_any_series_and_its_spec_repeats(self):
        job = self.train(
            dataset=self.upload(self.rows + plan("kiosk", 140) + plan("nation", 140)), sequence={"known": None}
        )
        settled = {"step": "1 day", "seasons": [7], "window": 56, "known": ["offer", "notice"]}
        self.assertLessEqual(settled.items(), job["spec"]["sequence"].items())
        result = job["result"]
        self.assertEqual(
            [each["name"] for each in result["candidates"]], ["smoothing", "correcting_trees", "autoregression"]
        )
        self.assertLess(result["validation"]["mase"], result["baseline"]["mase"] / 4)
        asked = {"kiosk": (140, 1), "nation": (140, 1e9), "new": (14, 0.01)}
        rows = [
            row
            for name, (days, size) in asked.items()
            for row in shop(name, range(140 - days, 140), size) + plan(name, 140)
        ]
        reply = self.server.predict(job["id"], rows)
        self.assertEqual(codes(reply), [])
        for forecast in reply["predictions"]:
            self.assert_close([value / asked[forecast["group"]][1] for value in forecast["values"]], PLANNED, 0.1)
            self.assertEqual(forecast["values"][2], 0)
        self.assertEqual(self.predictions(self.server.train(job["spec"]), rows), reply["predictions"])

    def test_each_family_follows_the_plan_and_forecasts_from_one_row(self):
        for model in FAMILIES:
            with self.subTest(model):
                job = self.train(model=model, validation=ALL_ROWS)
                lone = [
                    {"date": day(0), "shop": name, "offer": 0, "sales": sales} for name, sales in (("a", 0), ("b", 90))
                ]
                unsold, new, kiosk = self.predictions(job, lone + self.rows[:140] + plan("kiosk", 140))
                self.assert_close(kiosk["values"], PLANNED, 0.1)
                self.assert_close(unsold["values"], [0] * 4, 1e-9)
                self.assert_close(new["values"], [90] * 4, 0.9)

    def test_what_is_not_known_ahead_is_reported_and_taken_as_usual(self):
        job, kiosk = self.train(model=FAMILIES[0], validation=ALL_ROWS), self.rows[:140]
        reply = self.server.predict(job["id"], kiosk + plan("kiosk", 140)[:2])
        self.assertEqual(codes(reply), ["future_rows_missing"])
        self.assertIn('"offer" at 2, "notice" at 2', reply["warnings"][0]["detail"])
        self.assert_close(reply["predictions"][0]["values"], [*PLANNED[:2], *WEEK[2:4]], 0.1)
        for known in ([], ["notice"]):
            job = self.train(model=FAMILIES[0], validation=ALL_ROWS, sequence={"known": known})
            (warning,) = self.server.predict(job["id"], kiosk + plan("kiosk", 140))["warnings"]
            self.assertEqual((warning["code"], '"offer"' in warning["detail"]), ("future_rows_unused", True))

    def test_one_blank_in_the_past_does_not_make_a_blank_plan_known(self):
        job, kiosk = self.train(model=FAMILIES[0], validation=ALL_ROWS), self.rows[:140]
        blank = [{**row, "offer": None} for row in kiosk[:1] + plan("kiosk", 140)]
        self.assertIn("future_rows_missing", codes(self.server.predict(job["id"], kiosk[1:] + blank)))

    def test_a_noisy_series_gets_wider_intervals_than_one_that_only_follows_its_offers(self):
        generator = random.Random(0)
        noisy = [{**row, "sales": row["sales"] * generator.uniform(0.5, 1.5)} for row in shop("noisy", range(140))]
        job = self.train(model=FAMILIES[0])
        rows = self.rows[:140] + noisy + plan("kiosk", 140) + plan("noisy", 140)
        steady, wide = (each["intervals"][0] for each in self.predictions(job, rows, "?coverage=0.8"))
        self.assertGreater(wide[1] - wide[0], 5 * (steady[1] - steady[0]))

    def test_series_that_stand_still_have_narrow_intervals_and_do_not_narrow_the_others(self):
        idle = [{**row, "shop": f"idle {i}", "sales": 1000 * (i == 0)} for i in range(6) for row in self.rows[:140]]
        widths = []
        for rows in (self.rows, self.rows + idle):
            job = self.train(dataset=self.upload(rows), model=FAMILIES[0], sequence={"known": []})
            forecasts = self.predictions(job, rows, "?coverage=0.8")
            widths.append({each["group"]: each["intervals"][0][1] - each["intervals"][0][0] for each in forecasts})
        self.assert_close(widths[1]["kiosk"], widths[0]["kiosk"], 0.1)
        self.assertLess(widths[1]["idle 0"], 100)

    def test_a_late_target_of_one_series_in_many_makes_nothing_known(self):
        rows = self.rows + shop("third", range(140)) + plan("kiosk", 140)
        resolved = self.validate(dataset=self.upload(rows), sequence={"known": None})
        self.assertEqual(resolved["spec"]["sequence"]["known"], [])

    def test_a_window_has_the_known_columns_of_the_horizon(self):
        rows = [{"date": day(i), "offer": (offer := i * i % 7 % 2), "sales": 5.5 + 3 * offer} for i in range(60)]
        sequence = {"group": None, "window": 2, "horizon": 2, "known": ["offer"]}
        job = self.train(dataset=self.upload(rows), model={"type": "linear"}, sequence=sequence)
        future = [{"date": day(60), "offer": 0}, {"date": day(61), "offer": 1}]
        self.assert_close(self.predictions(job, rows + future)[0]["values"], [5.5, 8.5], 0.01)

    def test_the_held_out_targets_train_nothing(self):
        spec = {"model": TREES, "validation": {"refit": False}}
        changed = [{**row, "sales": 7} if row["date"] >= day(130) else row for row in self.rows]
        job = self.train(**spec)
        self.assertEqual(self.variables(self.train(**spec, dataset=self.upload(changed))), self.variables(job))

    def test_a_job_that_goes_on_from_one_is_fitted_afresh(self):
        first, rows = self.train(model=TREES, validation=ALL_ROWS), self.rows[:140] + plan("kiosk", 140)
        later = {
            "dataset": self.upload(self.rows[:100]),
            "sequence": {"window": 56},
            "model": None,
            "init": {"from": first["id"]},
        }
        self.assertEqual(
            self.predictions(self.train(**later, training={"epochs": 0}), rows), self.predictions(first, rows)
        )
        again = self.train(**later, training={"epochs": 3}, optimizer="sgd")
        self.assertNotEqual(self.variables(again), self.variables(first))
        self.assert_close(self.predictions(again, rows)[0]["values"], PLANNED, 0.2)

    def test_a_job_that_refits_the_preprocessing_of_one_gets_forecasters_again(self):
        first = self.train(model=FAMILIES[2], validation=ALL_ROWS)
        job = self.train(init={"from": first["id"], "preprocessing": "refit"})
        self.assert_close(self.predictions(job, self.rows[:140] + plan("kiosk", 140))[0]["values"], PLANNED, 0.1)

    def test_a_file_that_denies_its_model_a_window_is_refused(self):
        job = self.train(model={"type": "linear"}, validation=ALL_ROWS)
        tensors, metadata = decode(self.server.request("GET", f"/v1/models/{job['id']}/model.safetensors").body)
        record = json.loads(metadata["traind"])
        record["target"]["reading"] = "history"
        reply = self.server.request("POST", "/v1/models", with_checksum(tensors, {"traind": json.dumps(record)}))
        self.assert_problem(reply, 422, "invalid_model", "reads windows")

    def test_a_network_joins_the_blend(self):
        model = {"type": "auto", "candidates": ["smoothing", "relative"], "weights": [0.9, 0.1]}
        job = self.train(
            dataset=self.upload(self.rows[:140]), model=model, training={"epochs": 1}, sequence={"window": 7}
        )
        self.assertEqual([each["type"] for each in job["result"]["members"]], ["smoothing", "network"])
        kiosk, new = self.predictions(job, self.rows[:140] + plan("kiosk", 140) + shop("new", range(2)))
        self.assert_close(kiosk["values"][:2], PLANNED[:2], 0.2)
        self.assertTrue(all(0 < value < 400 for value in new["values"]), new)
        long = self.upload(shop("kiosk", range(1400)))
        for effort, has_network in (("normal", False), ("thorough", True)):
            resolved = self.validate(dataset=long, model={"type": "auto", "effort": effort})
            self.assertEqual("relative" in resolved["spec"]["model"]["candidates"], has_network)

    def test_mistakes(self):
        known = ["sales", "date", "offer", "offer", "ofer"]
        self.assert_refused(*(f"/sequence/known/{i}" for i in (0, 1, 3, 4)), sequence={"known": known})
        self.assert_refused("/sequence/known/0", ignore=["offer"])
        self.assert_refused("/optimizer", "/training/epochs", model=TREES, optimizer="sgd", training={"epochs": 5})
        self.assert_refused("/model", model=TREES, target="offer", task="binary", sequence={"horizon": 1, "known": []})
        job = self.train(model=FAMILIES[0], validation=ALL_ROWS)
        self.assert_problem(
            self.server.request("GET", f"/v1/models/{job['id']}/model.onnx"), 422, "not_in_onnx", "relative"
        )


class Values(ModellingTest):
    rows = [{"t": t, "y": max(0, 238.5 - 2 * t)} for t in range(118)]

    def spec(self, **changes):
        return super().spec(**{"target": "y", "features": None, "sequence": {"time": "t", "horizon": 8}, **changes})

    def test_what_was_never_negative_is_never_forecast_so(self):
        for model in ({"type": "autoregression"}, {"type": "linear"}):
            (forecast,) = self.predictions(self.train(model=model), query="?coverage=0.9")
            self.assertEqual((min(forecast["values"]), min(low for low, _ in forecast["intervals"])), (0, 0))
        signed = [{**row, "y": row["y"] - 10} for row in self.rows]
        job = self.train(dataset=self.upload(signed), model={"type": "autoregression"})
        self.assertLess(self.predictions(job, signed)[0]["values"][-1], -15)

    def test_counts_that_are_mostly_zero_are_forecast_by_their_mean(self):
        generator = random.Random(0)
        rows = [{"t": t, "part": part, "y": poisson(generator, 0.25)} for part in range(6) for t in range(100)]
        spec = {"dataset": self.upload(rows), "sequence": {"time": "t", "group": "part", "horizon": 3, "window": 30}}
        median_trees = {"model": TREES, "loss": "absolute_error"}
        for changes in (
            {"model": QUICK, "task": "count"},
            median_trees,
            {"model": {"type": "linear"}, "task": "count"},
        ):
            forecasts = self.predictions(self.train(**spec, **changes), rows)
            self.assert_close(mean([value for each in forecasts for value in each["values"]]), 0.25, 0.1)

    def test_the_baseline_is_the_last_season_where_that_is_better_and_mase_is_in_its_units(self):
        rows = [{"t": day(i), "y": WEEK[i % 7] + i / 2} for i in range(70)]
        result = self.train(dataset=self.upload(rows), model=FAMILIES[0], sequence={"time": "t", "horizon": 7})[
            "result"
        ]
        self.assert_close([result["baseline"][metric] for metric in ("mae", "mase")], [3.5, 1])
        self.assert_close(result["validation"]["mase"], result["validation"]["mae"] / 3.5)

    def test_intervals_widen_with_the_step_and_cover_series_of_any_size(self):
        generator, walks = random.Random(0), {}
        for name in range(60):
            walks[name] = [100.0]
            for _ in range(125):
                walks[name].append(walks[name][-1] + generator.gauss(0, 1))
        size = [10 ** (name % 2 * 6) for name in walks]
        rows = [{"t": t, "walk": name, "y": size[name] * walks[name][t]} for name in walks for t in range(120)]
        sequence = {"time": "t", "group": "walk", "horizon": 6}
        job = self.train(dataset=self.upload(rows), model={"type": "autoregression"}, sequence=sequence)
        forecasts = self.predictions(job, rows, "?coverage=0.8")
        for step in (0, 5):
            for small in (0, 1):
                reaches = [
                    (each["intervals"][step][1] - each["intervals"][step][0]) / 2 / size[each["group"]]
                    for each in forecasts[small::2]
                ]
                self.assert_close(mean(reaches), 1.28 * math.sqrt(step + 1), 0.2)
