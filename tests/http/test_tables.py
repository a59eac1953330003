"""The auto model on tables: its encodings, its candidates, and the examples of docs/tables.md."""

import datetime
import json
import math
import random
import statistics

from harness import ROOT, SANITIZER
from modelling import ALL_ROWS, ModellingTest, codes, graph, layer
from tabular import START, deliveries

INPUTS = {"model": graph(layer("input", name="inputs"), layer("dense", units=1)), "training": {"epochs": 0}, **ALL_ROWS}
ONE_MODEL = {"training": {"early_stopping": {}}}
EVERY_EPOCH = {"early_stopping": {"patience": 1000, "restore_best": False}}


class Encodings(ModellingTest):
    def encode(self, trained, asked, **settings):
        """The inputs that each of the values asked for gives, by their names."""
        rows = [{"x": value, "y": index} for index, value in enumerate(trained)]
        spec = {
            "dataset": self.upload(rows),
            "target": "y",
            "features": ["x"],
            "preprocessing": {"columns": {"x": settings}},
        }
        linear = self.server.train({**spec, **INPUTS, "model": {"type": "linear"}})
        names = [entry["level"] for entry in self.summary(linear)["coefficients"]]
        outputs = self.predictions(self.server.train({**spec, **INPUTS}), [{"x": x} for x in asked], "?layer=inputs")
        return [{name: x for name, x in zip(names, row["output"], strict=True) if x} for row in outputs]

    def test_outliers_are_softened_and_gaps_flagged(self):
        low, high, far, gap = self.encode([*range(199), 1e12, None], [50, 150, 1e300, None], encoding="robust")
        self.assert_close([low["softened"], high["softened"], far["softened"]], [-0.82, 0.84, 3], 0.02)
        self.assertEqual(gap, {"missing": 1})

    def test_a_value_is_shared_between_the_knots_around_it(self):
        between, beyond = self.encode([2**power for power in range(9)], [6, 1e6], encoding="robust", bins=8)
        fine, coarse = 4 / math.sqrt(8), 4 / math.sqrt(2)
        shares = {"2/8": fine / 2, "3/8": fine / 2, "0/2": coarse * 3 / 8, "1/2": coarse * 5 / 8}
        self.assertEqual(set(between), {"softened", *(f"quantile {knot}" for knot in shares)})
        self.assert_close([between[f"quantile {knot}"] for knot in shares], list(shares.values()), 1e-6)
        self.assertEqual(set(beyond), {"softened", "quantile 8/8", "quantile 2/2"})

    def test_the_bins_have_the_weight_that_is_given(self):
        [row] = self.encode(range(9), [4], encoding="robust", bins=4, bin_weight=1)
        self.assert_close(sum(x for name, x in row.items() if name.startswith("quantile")), 1 / math.sqrt(4), 1e-6)

    def test_normal_scores_go_by_rank_alone(self):
        normal = statistics.NormalDist()
        skewed = [math.exp(3 * normal.inv_cdf((index + 0.5) / 400)) for index in range(400)]
        asked = [math.exp(-6), math.exp(3), 1e300, None]
        *rows, gap = self.encode([*skewed, None], asked, encoding="robust", normal_scores=True)
        self.assert_close([row["normal score"] for row in rows], [-2, 1, normal.inv_cdf(399.5 / 400)], 0.03)
        self.assertEqual(gap, {"missing": 1})

    def test_equal_values_share_the_normal_score_of_their_middle_rank(self):
        rows = self.encode([0] * 60 + [1] * 30 + [500] * 10, [0, 1, 500], encoding="robust", normal_scores=True)
        expected = [statistics.NormalDist().inv_cdf(share) for share in (0.3, 0.75, 0.95)]
        self.assert_close([row["normal score"] for row in rows], expected, 2e-3)
        self.assertEqual(set(self.encode([0, 1] * 9, [1], encoding="robust", normal_scores=True)[0]), {"softened"})

    def test_several_threads_encode_a_long_table_as_one_does(self):
        rows = [
            {"x": index % 997, "note": f"word{index % 13} word{index % 7}", "y": index % 5} for index in range(20001)
        ]
        columns = {"x": {"encoding": "robust", "bins": 8}, "note": {"encoding": "hashed"}}
        spec = {
            "dataset": self.server.upload(rows, "?types=note:text")["id"],
            "target": "y",
            "preprocessing": {"columns": columns},
            "model": graph(layer("dense", units=1)),
            "training": {"epochs": 0},
            "validation": {"fraction": 0.5},
        }
        one, two = (self.server.train({**spec, "threads": threads})["result"]["validation"] for threads in (1, 2))
        self.assert_close(one["rmse"], two["rmse"], 1e-7)

    def test_a_common_value_leaves_the_bins_to_the_others(self):
        rows = self.encode([0] * 900 + list(range(1, 101)), range(0, 101, 2), encoding="robust", bins=16)
        self.assertGreaterEqual(len({name for row in rows for name in row if name.endswith(("/15", "/16"))}), 16)

    def test_dates_have_their_parts_and_cycles(self):
        generator = random.Random(1)
        times = [START + datetime.timedelta(seconds=generator.randint(-(10**10), 10**10)) for _ in range(150)]
        times += [START.replace(year=year, month=3) - datetime.timedelta(seconds=1) for year in (1900, 2000, 2024)]
        texts = [time.isoformat() for time in times]
        *rows, gap = self.encode(texts, [*texts, None], encoding="date", trend=False)
        self.assertEqual(gap, {})
        for time, row in zip(times, rows, strict=True):
            parts = {f"month {time.month}", f"day {time.day}", f"weekday {time.isoweekday()}", f"hour {time.hour}"}
            self.assertEqual({name for name in row if not name.endswith("sine")}, parts)
            self.assert_close(row["week cosine"], math.cos(2 * math.pi * time.weekday() / 7), 1e-6)

    def test_only_the_cycles_that_the_rows_go_through_are_chosen(self):
        hourly = [START + datetime.timedelta(hours=hour) for hour in range(100)]
        daily = [START + datetime.timedelta(day) for day in range(100)]
        monthly = [START.replace(year=2000 + month // 12, month=1 + month % 12) for month in range(40)]
        for times, cycles in ((hourly, ["day"]), (daily, ["month", "week"]), (monthly, ["year"])):
            dataset = self.upload([{"x": time.isoformat(), "y": time.day + time.month} for time in times])
            spec = self.validate(dataset=dataset, target="y", features=["x"], **ONE_MODEL)["spec"]
            self.assertEqual(spec["preprocessing"]["columns"]["x"]["cycles"], cycles)

    def test_the_commonest_levels_are_kept(self):
        rows = self.encode([7, 7, 7, 0.5, 0.5, -1, 20, 20], [0.5, 7, 20, -1, None], encoding="one_hot", max_levels=2)
        self.assertEqual(rows, [{"0.5": 1}, {"7": 1}, {}, {}, {}])


class Choices(ModellingTest):
    rows = deliveries(60)

    def spec(self, **changes):
        return super().spec(**{"target": "minutes", "features": None, **changes})

    def beside_trees(self, **changes):
        candidates = self.validate(**changes)["spec"]["model"]["candidates"]
        return [name for name in candidates if name in ("linear", "sparse", "detailed", "smooth", "gated", "selective")]

    def test_more_effort_tries_more_networks(self):
        quick, thorough = (self.beside_trees(model={"type": "auto", "effort": name}) for name in ("quick", "thorough"))
        self.assertEqual((quick, thorough), (["sparse"], ["linear", "sparse", "detailed", "smooth", "selective"]))

    def test_the_linear_candidate_gives_a_column_a_curve(self):
        rows = [{"x": index / 100 - 2, "y": (index / 100 - 2) ** 2} for index in range(400)]
        for_networks = {"training": {"batch_size": 8}, "regularization": {"weight_decay": {"l2": 0.1}}}
        model = {"type": "auto", "candidates": ["linear"]}
        job = self.train(dataset=self.upload(rows), target="y", model=model, **for_networks)
        self.assertEqual((job["spec"]["model"]["type"], job["spec"]["optimizer"]["type"]), ("linear", "lbfgs"))
        self.assertGreater(job["result"]["validation"]["r2"], 0.5)  # a straight line has 0

    def test_only_a_job_that_leaves_its_training_open_gets_folds_and_candidates(self):
        free, steered = self.validate()["spec"], self.validate(**ONE_MODEL)["spec"]
        self.assertEqual((free["validation"], free["model"]["type"]), ({"folds": 5, "shuffle": True}, "auto"))
        self.assertEqual(self.server.post("/v1/jobs/validate", free)["spec"], free)
        self.assertEqual((steered["validation"]["fraction"], steered["model"]["type"]), (0.2, "network"))

    def test_what_the_spec_says_of_a_column_stands(self):
        given = {"columns": {"distance": {"encoding": "number"}}}
        for preprocessing, encodings in ((given, ["number", "robust"]), ({"scale": "none"}, ["number", "number"])):
            columns = self.validate(preprocessing=preprocessing, **ONE_MODEL)["spec"]["preprocessing"]["columns"]
            self.assertEqual([columns[name]["encoding"] for name in ("distance", "parcels")], encodings)

    def test_the_gate_shuts_out_useless_columns(self):
        generator = random.Random(3)
        rows = [{f"x{column}": generator.gauss(0, 1) for column in range(20)} for _ in range(400)]
        rows = [{**row, "shop": generator.choice("abc"), "y": int(row["x0"] * row["x1"] > 0)} for row in rows]
        model = {"type": "auto", "candidates": ["gated"]}
        job = self.train(dataset=self.upload(rows), target="y", model=model, training={"epochs": 50, **EVERY_EPOCH})
        self.assertGreater(job["result"]["validation"]["auc"], 0.95)
        gates = [abs(gate) for gate in self.server.get(f"/v1/models/{job['id']}/variables/gate/gamma")["values"]]
        self.assertGreater(min(gates[:2]), 10 * statistics.median(gates[2:]))

    def test_wide_tables_and_large_categories_share_a_budget(self):
        generator = random.Random(2)
        wide = [{f"x{column}": generator.random() for column in range(101)} for _ in range(400)]
        job = {"dataset": self.upload(wide), "target": "x100"}
        self.assertEqual(self.beside_trees(**job), ["linear", "sparse", "smooth", "gated"])
        self.assertEqual(self.beside_trees(**job, regularization={}), ["linear", "sparse", "smooth"])
        spec = self.validate(**job, training={"early_stopping": {}})["spec"]
        self.assertEqual(spec["preprocessing"]["columns"]["x0"]["bins"], 16)
        items = [{"item": f"i{index % 7000}", "shop": f"s{index % 9}", "y": index % 11} for index in range(28000)]
        dataset = self.server.upload(items, "?types=item:category")["id"]
        for model, most in (({"type": "auto"}, 6000), ({"type": "gp"}, 50)):
            summary = self.validate(dataset=dataset, target="y", model=model, **ONE_MODEL)["summary"]
            self.assertTrue(most / 2 < summary["inputs"][0]["shape"][1] <= most, summary["inputs"])

    def test_rare_levels_are_kept_only_where_there_is_nothing_else(self):
        rows = [{"pair": f"p{index // 2}", "x": index % 7, "y": index % 5} for index in range(200)]
        spec = {"dataset": self.server.upload(rows, "?types=pair:category")["id"], "target": "y", **ONE_MODEL}
        for features, least in ((["pair"], 1), (["pair", "x"], 3)):
            columns = self.validate(**spec, features=features)["spec"]["preprocessing"]["columns"]
            self.assertEqual(columns["pair"]["min_count"], least)

    def test_a_number_that_is_one_value_or_blank_is_a_feature(self):
        rows = [{"ticked": index % 2 or None, "same": 1, "x": index % 7, "y": index % 2} for index in range(60)]
        job = self.train(dataset=self.upload(rows), target="y", training={"epochs": 20, **EVERY_EPOCH})
        self.assertEqual((job["spec"]["features"], job["result"]["validation"]["accuracy"]), (["ticked", "x"], 1))

    def test_candidates_go_with_refitting(self):
        first = self.train(model={"type": "auto", "candidates": ["selective"]}, training={"epochs": 0})
        start = {"init": {"from": first["id"], "skip": ["dense_1", "dense_2"]}, "preprocessing": "refit"}
        spec = self.validate(model={"type": "auto", "candidates": ["selective", "smooth"]}, **start)["spec"]
        self.assertEqual(self.server.post("/v1/jobs/validate", spec)["spec"], spec)

    def test_mistakes(self):
        self.assert_refused("/model/candidates/0", model={"type": "auto", "candidates": ["smoth"]})
        self.assert_refused("/model/candidates/1", model={"type": "auto", "candidates": ["smooth", "smooth"]})
        self.assert_refused("/model/candidates", model={"type": "auto", "candidates": ["smooth", "text"]}, **ALL_ROWS)
        self.assert_refused("/preprocessing/columns/floor", preprocessing={"columns": {"floor": {"encoding": "date"}}})


class Examples(ModellingTest):
    """A sanitizer is there to watch the code run, which takes only a few epochs."""

    def run_example(self, name):
        spec = json.loads((ROOT / f"docs/examples/{name}.json").read_text())
        brief = {"training": {"epochs": 2, "early_stopping": {}}} if SANITIZER else {"threads": 1}
        job = self.server.train({**spec, "dataset": self.upload(deliveries(100 if SANITIZER else 1000)), **brief})
        r2 = self.evaluate(job, deliveries(500, seed=1))["metrics"]["r2"]
        self.assertLess(r2, 1)
        if not SANITIZER:
            self.assertGreater(r2, 0.9)
            self.assertAlmostEqual(job["result"]["validation"]["r2"], r2, delta=0.06)
            self.assertEqual(set(codes(job)) - {"column_left_out"}, set())
        return job

    def test_a_table(self):
        job = self.run_example("table")
        self.assertEqual({entry["column"] for entry in job["result"]["importance"][:2]}, {"distance", "ordered"})

    def test_grouped_folds(self):
        self.assertEqual(len(self.run_example("grouped_folds")["result"]["folds"]), 3)

    def test_the_latest_rows(self):
        self.assertNotIn("folds", self.run_example("latest_rows")["result"])
