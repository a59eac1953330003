"""Jobs with a `sequence`."""

import csv
import io
import itertools
import math
import random

from harness import SANITIZER, File, to_csv
from kinds import STORES, day_text, sales, usual_sales
from modelling import ModellingTest, codes, dense, example, graph, layer, mean, npy

SEQUENCE = {"time": "date", "group": "store", "window": 7, "horizon": 2}
LINEAR = {"type": "linear"}


def in_order(rows, store):
    return sorted((row for row in rows if row["store"] == store), key=lambda row: row["date"])


def details(reply):
    return {warning["code"]: warning["detail"] for warning in reply["warnings"]}


class ForecastTest(ModellingTest):
    rows = sales()

    def spec(self, **changes):
        return super().spec(**{"target": "sales", "features": None, "sequence": SEQUENCE, "model": LINEAR, **changes})

    def post(self, job, rows, route="predict", **options):
        return self.server.request("POST", f"/v1/models/{job['id']}/{route}", to_csv(rows), **options)


class AutoModel(ForecastTest):
    def test_the_example_serves_stores_of_any_size_beyond_the_range_of_training(self):
        job = self.train(**example("forecast"), model=None)
        forecasts = self.predictions(job, sales(range(160, 200)))
        self.assertEqual([(each["group"], each["after"]) for each in forecasts], [(s, day_text(199)) for s in STORES])
        self.assertLess(job["result"]["validation"]["mase"], job["result"]["baseline"]["mase"])
        for forecast in forecasts:
            self.assert_close(forecast["values"], [usual_sales(forecast["group"], 200 + i) for i in range(7)], 0.1)

    def test_the_order_of_the_rows_changes_no_bit_and_the_spec_repeats(self):
        job = self.train(model=None, training={"epochs": 1})
        self.assertEqual(job["spec"]["features"], ["sales", "date"])
        self.assertEqual([entry["column"] for entry in job["result"]["importance"]], ["sales", "date"])
        other = self.train(model=None, training={"epochs": 1}, dataset=self.upload(self.rows[::-1]))
        self.assertEqual(self.variables(other), self.variables(job))
        self.assert_repeats(job)

    def test_a_job_that_goes_on_from_a_forecast_is_one(self):
        first = self.train(model=None, training={"epochs": 1})
        later = self.upload(sales(range(100, 200)))
        second = self.train(
            model=None, sequence=None, dataset=later, init={"from": first["id"]}, training={"epochs": 0}
        )
        self.assertEqual(self.predictions(second), self.predictions(first))
        federated = {"dataset": None, "federated": {"parties": [later]}}
        self.assert_refused("/sequence", model=None, sequence=None, init={"from": first["id"]}, **federated)

    def test_a_random_walk_starts_from_its_last_value_and_a_rhythm_from_its_mean(self):
        generator = random.Random(0)
        prices = itertools.accumulate(generator.gauss(0, 1) for _ in range(300))
        walk = self.upload([{"t": t, "sales": price} for t, price in enumerate(prices)])
        untrained = {"model": None, "training": {"epochs": 0}}
        result = self.train(dataset=walk, sequence={"time": "t"}, **untrained)["result"]
        self.assert_close(result["validation"]["rmse"] / result["baseline"]["rmse"], 1, 0.2)
        self.assertEqual(self.validate(**untrained)["spec"]["model"]["layers"][-1]["origin"], "mean")

    def test_series_of_one_size_are_also_tried_on_one_scale_where_rain_may_follow_a_dry_window(self):
        generator = random.Random(0)
        clouds = [generator.random() < 0.1 for _ in range(400)]
        rows = [{"t": t, "clouds": int(clouds[t]), "sales": clouds[t - 1] * (9 + t % 2)} for t in range(400)]
        open_job = {"dataset": self.upload(rows), "sequence": {"time": "t", "window": 4}, "model": None}
        budget = {"training": {"epochs": 30}}
        self.assertEqual(self.validate(**open_job, **budget)["spec"]["model"]["candidates"], ["relative", "absolute"])
        layers = self.validate(model=None, **budget)["spec"]["model"]["layers"]
        self.assertEqual(layers[-1]["type"], "window_denormalization")
        self.assert_refused("/model/candidates/0", model={"type": "auto", "candidates": ["smooth"]})
        both = {"type": "auto", "candidates": ["relative", "absolute"]}
        job = self.train(**{**open_job, "model": both}, training={"epochs": 2 if SANITIZER else 30})
        if SANITIZER:
            return
        (forecast,) = self.predictions(job, [{"t": t, "clouds": int(t == 3), "sales": 0} for t in range(4)])
        self.assertEqual(job["result"]["candidate"], "absolute")
        self.assert_close(forecast["value"], 9.5, 0.2)

    def test_a_date_with_no_cycle_and_a_text_are_no_features(self):
        years = [{"date": f"{1950 + i}-01-01", "sales": i % 7 / 2, "note": f"the year {i} went by"} for i in range(60)]
        resolved = self.validate(dataset=self.upload(years), sequence={"time": "date", "window": 5}, model=None)
        self.assertEqual((resolved["spec"]["features"], codes(resolved)), (["sales"], ["column_left_out"]))

    def test_the_next_class_is_forecast_and_its_baseline_is_the_last(self):
        states = ["off", "off", "off", "warm", "on", "on"]
        dataset = self.upload([{"tick": tick, "state": states[tick % 6]} for tick in range(304)])
        sequence = {"time": "tick", "window": 4}
        job = self.train(dataset=dataset, target="state", sequence=sequence, model=None, training={"epochs": 30})
        self.assert_close([job["result"][who]["accuracy"] for who in ("validation", "baseline")], [1, 0.5])
        (forecast,) = self.predictions(job, [{"tick": tick, "state": states[tick]} for tick in range(4)])
        self.assertEqual((forecast["after"], forecast["label"]), (3, "on"))


class Windows(ForecastTest):
    def test_a_window_is_the_last_rows_with_their_numbers_and_then_their_levels(self):
        rows = [
            {**row, "sky": "rain" if row["date"][-1] in "147" else "sun", "cars": i % 9}
            for i, row in enumerate(self.rows)
        ]
        model = graph(layer("flatten", name="flat"), dense(2))
        job = self.train(
            dataset=self.upload(rows), model=model, preprocessing={"scale": "none"}, training={"epochs": 0}
        )
        self.assertEqual(self.summary(job)["inputs"][0]["shape"], [None, 7, 4])
        for found in self.predictions(job, rows, "?layer=flat&keep=cars"):
            window = in_order(rows, found["group"])[-7:]
            steps = [[row["sales"], row["cars"], row["sky"] == "rain", row["sky"] == "sun"] for row in window]
            self.assert_close(found["output"], steps, 1e-6)
            self.assertEqual(found["kept"], {"cars": window[-1]["cars"]})

    def test_the_latest_targets_validate_against_the_last_week_and_never_train(self):
        validation = {"fraction": 0.25, "refit": False}
        job = self.train(validation=validation)
        cut = 113
        series = [[row["sales"] for row in in_order(self.rows, store)] for store in STORES]
        misses = [
            each[end + step] - each[end + step - 7] for each in series for end in range(cut - 1, 148) for step in (1, 2)
        ]
        self.assert_close(job["result"]["baseline"]["mae"], mean(map(abs, misses)))
        changed = [{**row, "sales": -5} if row["date"] >= day_text(cut) else row for row in self.rows]
        self.assertEqual(
            self.variables(self.train(validation=validation, dataset=self.upload(changed))), self.variables(job)
        )
        scores = self.evaluate(job, [row for row in self.rows if row["date"] >= day_text(cut - 7)])
        self.assertEqual(scores["rows"], len(misses) / 2)
        self.assert_close(scores["metrics"]["rmse"], job["result"]["validation"]["rmse"])

    def test_a_linear_model_names_its_lags_and_a_gp_has_intervals(self):
        wave = [{"t": t, "sales": 5 + math.sin(t)} for t in range(60)]
        one_series = {"dataset": self.upload(wave), "sequence": {"time": "t", "window": 2}}
        coefficients = self.summary(self.train(**one_series))["coefficients"]
        self.assertEqual([(each["column"], each["lag"]) for each in coefficients], [("sales", 2), ("sales", 1)])
        self.assert_close([each["values"] for each in coefficients], [-1, 2 * math.cos(1)], 1e-4)
        gp = self.train(**one_series, model={"type": "gp", "inducing_points": 8}, training={"epochs": 5})
        self.assertCountEqual([each["lag"] for each in self.summary(gp)["lengthscales"]], [1, 2])
        self.assertEqual(list(self.predictions(gp, wave)[0]), ["after", "times", "value", "std", "interval"])

    def test_a_window_weighs_as_the_first_row_that_it_predicts(self):
        rows = [{"t": t, "sales": 9 if t == 20 else 2**-t, "weight": int(t < 20)} for t in range(21)]
        spec = {"dataset": self.upload(rows), "sequence": {"time": "t", "window": 1}, "validation": {"fraction": 0}}
        (lag,) = self.summary(self.train(**spec, sample_weight="weight"))["coefficients"]
        self.assert_close(lag["values"], [0.5], 1e-4)

    def test_a_tensor_is_put_in_order_with_its_rows(self):
        times = [3, 0, 2, 1, 4]
        dataset = self.upload_arrays(
            t=npy((5,), times), sales=npy((5,), times), pair=npy((5, 2), [t * k for t in times for k in (10, 100)])
        )
        spec = {"dataset": dataset, "sequence": {"time": "t", "window": 2}, "preprocessing": {"scale": "none"}}
        job = self.train(**spec, model=graph(layer("flatten", name="flat"), dense(1)), training={"epochs": 0})
        (found,) = self.server.post(f"/v1/models/{job['id']}/predict?layer=flat", {"dataset": dataset})["predictions"]
        self.assertEqual(found["output"], [3, 30, 300, 4, 40, 400])

    def test_several_targets_as_csv(self):
        rows = [{**row, "returns": -row["sales"] / 10} for row in self.rows]
        job = self.train(dataset=self.upload(rows), target=["sales", "returns"])
        header, *lines = csv.reader(io.StringIO(self.post(job, rows, headers={"Accept": "text/csv"}).text))
        self.assertEqual(
            header, ["group", "after", *(f"value_{name}_{i}" for name in ("sales", "returns") for i in (1, 2))]
        )
        expected = [usual_sales("harbour", day) * share for share in (1, -0.1) for day in (150, 151)]
        self.assert_close([float(cell) for cell in lines[0][2:]], expected, 0.1)

    def test_many_groups_are_answered_in_blocks(self):
        job = self.train(sequence={**SEQUENCE, "window": 2})
        rows = [{"date": day_text(day), "store": f"s{i}", "sales": i % 7 + day} for i in range(4200) for day in (0, 1)]
        forecasts = self.post(job, rows).json["predictions"]
        self.assertEqual([each["group"] for each in forecasts], [f"s{i}" for i in range(4200)])
        self.assert_close([each["values"] for each in forecasts[-7:]], [each["values"] for each in forecasts[:7]])

    def test_another_dataset_validates_and_a_longer_window_competes_for_a_name(self):
        later = sales(range(150, 180))
        job = self.train(validation={"dataset": self.upload(later)})
        self.assert_close(job["result"]["validation"]["rmse"], self.evaluate(job, later)["metrics"]["rmse"])
        publish = {"name": "sales", "if_better": "rmse"}
        short = self.train(sequence={**SEQUENCE, "window": 6}, publish=publish)["result"]
        long = self.train(publish=publish)["result"]
        self.assertEqual(long["publish"]["version"], 2)
        self.assert_close(long["publish"]["previous_score"], short["validation"]["rmse"])
        nearer = self.train(sequence={**SEQUENCE, "horizon": 1}, publish=publish)["result"]["publish"]
        self.assertEqual((nearer["version"], "rows ahead" in nearer["detail"]), (None, True))


class Flaws(ForecastTest):
    def test_sparse_rows_are_put_in_time_order_too(self):
        def train_on(times):
            table = to_csv([{"t": t, "sales": t * t % 7} for t in times])
            sparse = "".join(f"0 {1 + t % 3}:{t} 1100:{t % 5}\n" for t in times).encode()
            dataset = self.server.post("/v1/datasets", form={"table": File(table), "sparse": File(sparse)})["id"]
            brief = {"sequence": {"time": "t", "window": 2}, "optimizer": "adam", "training": {"epochs": 1}}
            return self.variables(self.train(dataset=dataset, features=["sales", "features"], **brief))

        self.assertEqual(train_on(range(30)), train_on(random.Random(0).sample(range(30), 30)))

    def test_gaps_short_groups_and_slips_are_reported(self):
        rows = [row for row in self.rows if row["store"] != "kiosk" or not day_text(10) < row["date"] < day_text(15)]
        rows = [{**row, "sales": None} if row["date"] == day_text(50) else row for row in rows]
        rows += [{"date": day_text(day), "store": "new", "sales": 1} for day in range(8)]
        rows += [{"date": None, "store": "kiosk", "sales": 1}, rows[0]]
        found = details(self.validate(dataset=self.upload(rows)))
        self.assertIn(
            f'1 gap(s) in rows that are usually 1 day apart; the widest is 5 days, after {day_text(10)} in "kiosk"',
            found["time_gaps"],
        )
        self.assertRegex(found["short_groups"], '^1 group.* 9 row.s. .*: "new"$')
        self.assertEqual(
            [found[code][0] for code in ("rows_without_target", "rows_without_time", "repeated_times")], list("311")
        )
        self.assertEqual(self.validate()["warnings"], [])
        self.assertIn("only 6 window", details(self.validate(dataset=self.upload(sales(range(10)))))["no_validation"])

    def test_a_prediction_reads_only_the_last_window_of_known_targets(self):
        job, rows = self.train(), in_order(self.rows, "station")
        whole = self.server.predict(job["id"], rows[:5] + rows[-7:] + [{"date": day_text(150), "store": "station"}])
        self.assertEqual((whole["predictions"], codes(whole)), (self.predictions(job, rows), ["future_rows_unused"]))
        holed, filled = ([*rows[:-2], {**rows[-2], "sales": value}, rows[-1]] for value in (None, rows[-3]["sales"]))
        self.assertEqual(self.predictions(job, holed), self.predictions(job, filled))
        reply = self.server.predict(job["id"], rows[::7] + in_order(self.rows, "kiosk")[:6])
        self.assertEqual(
            (len(reply["predictions"]), codes(reply)), (1, ["other_time_step", "short_groups", "time_gaps"])
        )
        ungrouped = self.server.predict(job["id"], [{"date": row["date"], "sales": row["sales"]} for row in rows])
        self.assertEqual(
            (list(ungrouped["predictions"][0]), codes(ungrouped)), (["after", "times", "values"], ["absent_column"])
        )

    def test_rows_that_cannot_be_forecast_are_refused(self):
        job, rows = self.train(), in_order(self.rows, "station")
        self.assert_problem(self.post(job, rows[:6]), 422, "too_few_rows", "7 row")
        self.assert_problem(self.post(job, rows[:8], "evaluate"), 422, "too_few_rows", "9 row")
        self.assert_problem(self.post(job, rows + rows), 422, "repeated_times")
        for absent, code in [("date", "no_time"), ("sales", "no_target")]:
            partial = [{name: cell for name, cell in row.items() if name != absent} for row in rows]
            self.assert_problem(self.post(job, partial), 422, code, absent)

    def test_mistakes(self):
        self.assertIn("as its group", self.assert_refused("/sequence", sequence={"time": "date"}))
        self.assertIn("not a date", self.assert_refused("/sequence/time", sequence={"time": "store"}))
        self.assertIn("no group has", self.assert_refused("/sequence", sequence={**SEQUENCE, "window": 149}))
        self.assertIn(
            '"date"',
            self.assert_refused("/sequence/time", "/sequence/group", sequence={"time": "dat", "group": "sales"}),
        )
        self.assert_refused("/sequence/window", sequence={**SEQUENCE, "window": 0})
        self.assert_refused("/sequence/horizon", target="store", sequence={"time": "date", "horizon": 2})
        self.assertIn("time column too", self.assert_refused("/sequence/group", sequence={**SEQUENCE, "group": "date"}))
        gapped = self.upload([{**row, "sales": None} if row["date"][-1] in "13579" else row for row in self.rows])
        rows = {"sequence": {**SEQUENCE, "step": "1 row"}}
        self.assertIn("whole horizon", self.assert_refused("/sequence", dataset=gapped, **rows))
        self.assertIn("no window", self.assert_refused("/validation/dataset", validation={"dataset": gapped}, **rows))
        both = {"dataset": self.spec()["dataset"], "fraction": 0.1}
        self.assertIn("not both", self.assert_refused("/validation", validation=both))
        self.assert_refused("/validation/folds", validation={"folds": 3})
        self.assert_refused("/validation/shuffle", validation={"shuffle": True})
        self.assert_refused("/validation/fraction", validation={"fraction": 0.999})
