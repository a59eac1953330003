"""What a job makes of its columns by default, and what a prediction makes of its rows."""

import json
import math
import random

from modelling import ALL_ROWS, ModellingTest, codes

LINEAR = {"type": "linear"}


def detail(reply, code):
    return "\n".join(warning["detail"] for warning in reply["warnings"] if warning["code"] == code)


class ColumnsTest(ModellingTest):
    def spec_of(self, columns, **changes):
        """A linear model of `y`, on these columns and some noise."""
        generator = random.Random(0)
        rows = [
            {"noise": round(generator.gauss(0, 1), 3), **dict(zip(columns, cells, strict=True))}
            for cells in zip(*columns.values(), strict=True)
        ]
        return {"dataset": self.upload(rows), "target": "y", "model": LINEAR, **changes}

    def check(self, columns, **changes):
        return self.server.post("/v1/jobs/validate", self.spec_of(columns, **changes))

    def fit(self, columns, **changes):
        return self.server.train(self.spec_of(columns, **changes))

    def describe(self, job):
        return self.server.get(f"/v1/models/{job['id']}")


class Ids(ColumnsTest):
    def kept(self, **columns):
        count = len(next(iter(columns.values())))
        return self.check({**columns, "y": [row % 2 for row in range(count)]})["spec"]["features"][1:]

    def test_serial_numbers_are_left_out_in_any_order(self):
        draw = random.Random(0).sample
        serials = draw(range(5000, 5400), 400)
        self.assertEqual(
            self.kept(
                shuffled=serials,
                descending=sorted(serials, reverse=True),
                thinned=draw(range(1000), 400),
                by_year=[2019_0000 + 1_0000 * (serial % 3) + serial // 3 for serial in serials],
                with_gaps=[None] * 9 + serials[9:],
                with_copies=serials[:5] + serials[:395],
                InvoiceNo=draw(range(10**7, 10**8), 400),
                user_id=draw(range(10**8), 400),
                id_client=draw(range(10**8), 400),
            ),
            [],
        )
        self.assertEqual(self.kept(long=draw(range(12_000), 10_000)), [])

    def test_measurements_stay_though_they_are_distinct(self):
        generator = random.Random(0)
        incomes = list({int(generator.lognormvariate(11, 0.6)) for _ in range(500)})[:400]
        columns = {
            "income": incomes,
            "reynolds_number": incomes[::-1],
            "area": generator.sample(range(500, 5000), 400),
            "weight": [generator.randrange(400) for _ in range(400)],
        }
        self.assertEqual(self.kept(**columns), list(columns))
        self.assertEqual(self.kept(age=generator.sample(range(18, 80), 25)), ["age"])

    def test_a_short_scale_stays_though_no_value_repeats(self):
        draw = random.Random(0).sample
        scales = {
            "age": draw(range(18, 81), 50),
            "height": draw(range(140, 203), 50),
            "percent": sorted(draw(range(30, 100), 50)),
            "model_year": draw(range(1970, 2020), 50),
        }
        ids = {"row": draw(range(50), 50), "claim": draw(range(7000, 7063), 50), "case_no": draw(range(63), 50)}
        self.assertEqual(self.kept(**scales, **ids), list(scales))


class WildTargets(ColumnsTest):
    def near_50(self, count=400, **cells):
        generator = random.Random(0)
        return [cells.get(f"row_{row + 1}", round(generator.gauss(50, 10), 1)) for row in range(count)]

    def test_it_is_named_and_left_out_unless_it_is_to_be_kept(self):
        columns = {"y": self.near_50(row_6=99999999)}
        job = self.fit(columns)
        self.assertIn('"y" has 99999999 in row 6', detail(job, "wild_target"))
        self.assertAlmostEqual(self.predictions(job, [{"noise": 0}])[0]["value"], 50, delta=2)
        self.assertLess(job["result"]["validation"]["rmse"], 15)
        self.assert_repeats(job)
        kept = self.fit(columns, preprocessing={"wild_targets": "keep"}, **ALL_ROWS)
        self.assertGreater(self.predictions(kept, [{"noise": 0}])[0]["value"], 1000)

    def test_a_few_on_either_side_in_any_target_and_in_validation(self):
        reply = self.check({"y": self.near_50(row_1=-9999, row_9=1e300, row_77=1e300)})
        self.assertIn("1e+300 in row 9, 1e+300 in row 77, -9999 in row 1", detail(reply, "wild_target"))
        reply = self.check({"y": self.near_50(), "z": self.near_50(row_3=5000)}, target=["y", "z"])
        self.assertIn('"z" has 5000 in row 3', detail(reply, "wild_target"))
        reply = self.check({"y": [row % 4 for row in range(99)] + [99999]}, task="count")
        self.assertIn("99999 in row 100", detail(reply, "wild_target"))
        held = self.spec_of({"y": self.near_50(50, row_2=99999)})["dataset"]
        job = self.fit({"y": self.near_50()}, validation={"dataset": held})
        self.assertIn("99999 in validation row 2", detail(job, "wild_target"))
        self.assertLess(job["result"]["validation"]["rmse"], 15)

    def test_a_gross_one_is_found_among_few_other_values(self):
        for others, count in [(self.near_50(11), 1), ([50] * 95 + [49, 51, 52], 1), (self.near_50(60), 3)]:
            reply = self.check({"y": others + [99999999] * count})
            self.assertEqual(detail(reply, "wild_target").count("99999999 in row"), count)
        self.assertNotIn("wild_target", codes(self.check({"y": [0] * 97 + [12, 300, 250_000]})))

    def test_a_forecast_reads_past_it(self):
        series = {"day": range(200), "y": self.near_50(200, row_60=99999999)}
        job = self.fit(series, sequence={"time": "day", "window": 3})
        self.assertIn("row 60", detail(job, "wild_target"))
        self.assertLess(job["result"]["validation"]["rmse"], 15)

    def test_heavy_tails_stay(self):
        generator = random.Random(0)
        draws = [
            lambda: generator.paretovariate(0.5),
            lambda: generator.paretovariate(1.2),
            lambda: generator.lognormvariate(0, 3),
            lambda: math.tan(math.pi * generator.random()),
            lambda: generator.lognormvariate(8, 2) if generator.random() < 0.05 else 0,
        ]
        columns = {f"y{index}": [draw() for _ in range(300)] for index, draw in enumerate(draws * 10)}
        self.assertNotIn("wild_target", codes(self.check(columns, target=list(columns))))


class Classes(ColumnsTest):
    def classes(self, labels, **changes):
        return self.describe(self.fit({"y": labels}, **changes))["classes"]

    def test_the_positive_class_is_the_one_that_says_yes(self):
        pairs = [("YES", "no"), ("True", "false"), ("Spam", "ham"), ("fraud", "not fraud"), ("paid", "UNPAID")]
        pairs += [("Ja", "Nein"), ("да", "нет"), ("+", "-"), ("diabetes", "no"), ("b", "a"), (10, 9)]
        for positive, negative in pairs:
            chosen = self.check({"y": [negative, positive] * 10})["spec"]["positive_class"]
            self.assertEqual(str(chosen).lower(), str(positive).lower())

    def test_spellings_are_one_class_under_the_commonest(self):
        labels = ["far", "Far", "far", "Near", " NEAR", "Near"] * 10
        job = self.fit({"y": labels}, positive_class="FAR", class_weight={"near": 2})
        self.assertEqual(self.describe(job)["classes"], ["Near", "far"])
        self.assertEqual((job["spec"]["task"], job["spec"]["positive_class"]), ("binary", "far"))
        self.assertIn("2 spelling(s)", detail(job, "merged_classes"))
        self.assertEqual(self.evaluate(job, [{"noise": 0, "y": "fAR"}, {"noise": 0, "y": "near "}])["rows"], 2)
        self.assertEqual(self.classes(["FAR", "NEAR"] * 10, init={"from": job["id"]}), ["Near", "far"])
        self.assertEqual(len(self.classes(labels, preprocessing={"spellings": "exact"})), 4)

    def test_numbers_are_classes_if_the_column_is_named_so(self):
        def task(name, values, **changes):
            return self.check({name: list(values) * 10}, target=name, **changes)["spec"]["task"]

        for name in ["label", "Class", "Cover_Type", "categoryId"]:
            self.assertEqual(task(name, range(1, 27)), "multiclass")
        one_output = {"type": "network", "layers": [{"type": "dense", "units": 1}]}
        others = [task("rating", range(5)), task("label", [0, 3, 4, 9]), task("label", range(5), model=one_output)]
        self.assertEqual(others, ["regression"] * 3)

    def test_case_tells_short_codes_apart(self):
        self.assertEqual(self.classes(["AA", "Aa", "aa", "AA"] * 10), ["AA", "Aa", "aa"])
        self.assertEqual(self.classes(["NY", "CA"] * 20 + ["ny"]), ["CA", "NY"])
        self.assertEqual(self.classes(["No", "NO", "No", "Maybe", "OK", "ok", "ok"] * 10), ["Maybe", "No", "ok"])


class Levels(ColumnsTest):
    def fit_levels(self, levels, **changes):
        columns = {"plan": levels * 20, "y": [len(level) + ord(level[0]) for level in levels] * 20}
        return self.fit(columns, task="regression", **changes)

    def answers(self, job, *levels):
        reply = self.server.predict(job["id"], [{"noise": 0, "plan": level} for level in levels])
        return [prediction["value"] for prediction in reply["predictions"]], codes(reply)

    def test_case_and_spaces_do_not_count(self):
        job = self.fit_levels(["Per Month", "Per Month", "PER MONTH", "Été"])
        self.assertEqual(self.describe(job)["columns"][1]["levels"], ["Per Month", "Été"])
        values, warnings = self.answers(job, *["Per Month", " per  month ", "pER mONTH", "ÉTÉ"] * 20)
        self.assertEqual((values[1:3], warnings), ([values[0]] * 2, ["drift"]))
        self.assertEqual(values[3], self.answers(job, "Été")[0][0])
        rows = [{"noise": row % 5 - 2, "plan": "per month" if row % 4 else "été"} for row in range(200)]
        self.assertNotIn("plan", detail(self.server.predict(job["id"], rows), "drift"))
        self.assert_repeats(job)

    def test_case_counts_in_short_codes_and_where_it_is_asked_for(self):
        (milli, mega, spaced, _), warnings = self.answers(self.fit_levels(["mW", "MW", "kW"]), "mW", "MW", " MW", "KW")
        self.assertGreater(milli - mega, 20)
        self.assertEqual((spaced, warnings), (mega, ["unseen_category"]))
        exact = {"columns": {"plan": {"encoding": "one_hot", "match": "exact"}}}
        job = self.fit_levels(["Monthly", "Yearly"], preprocessing=exact)
        self.assertEqual(self.answers(job, "MONTHLY")[1], ["unseen_category"])


class Groups(ColumnsTest):
    SEQUENCE = {"sequence": {"time": "day", "group": "firm", "window": 3}}
    EXACT = {"preprocessing": {"spellings": "exact"}}

    def forecast_groups(self, job, *series):
        rows = [{"firm": firm, "day": day, "y": 1, "noise": 0} for firms in series for day, firm in enumerate(firms)]
        return [prediction["group"] for prediction in self.predictions(job, rows)]

    def test_a_split_keeps_a_groups_spellings_together(self):
        columns = {"firm": ["Acme", "ACME ", "acme", "Bolt", " bolt"] * 8, "y": [0.5, 1.5] * 20}
        by_firm = {"validation": {"group_column": "firm", "folds": 3}}
        response = self.server.request("POST", "/v1/jobs/validate", self.spec_of(columns, **by_firm))
        self.assertIn("has 2 different", response.text)
        self.assertEqual(self.check(columns, **by_firm, **self.EXACT)["spec"]["validation"]["folds"], 3)
        two_firms = self.fit(columns, validation={"group_column": "firm", "folds": 2})
        self.assertIsNone(two_firms["result"]["standard_error"]["loss"])

    def test_a_forecast_joins_a_groups_spellings(self):
        firms = ["Acme", "Acme", "ACME "] * 10 + ["Bolt"] * 30
        columns = {"firm": firms, "day": [*range(30)] * 2, "y": [row / 7 for row in range(60)]}
        job = self.fit(columns, **self.SEQUENCE)
        self.assertNotIn("time_gaps", codes(job))
        asked = [["bolt", " BOLT", "Bolt"], ["Acme"] * 3]
        self.assertEqual(self.forecast_groups(job, *asked), ["Acme", "Bolt"])
        exact = self.fit(columns, **self.SEQUENCE, **self.EXACT)
        self.assertEqual(self.forecast_groups(exact, *asked), ["Acme"])

    def test_case_tells_apart_series_that_run_side_by_side(self):
        keys = ["kqzwpX", "kqzwpx"]
        columns = {"firm": sorted(keys * 30), "day": [*range(30)] * 2, "y": [row / 7 for row in range(60)]}
        job = self.fit(columns, **self.SEQUENCE)
        self.assertEqual(self.forecast_groups(job, *([key] * 3 for key in keys)), keys)


class Rows(ColumnsTest):
    def setUp(self):
        cls = type(self)
        if "job" not in vars(cls):
            rooms = [row % 7 for row in range(80)]
            columns = {"room count": rooms, "floor": [None, 1, 2, 3] * 20, "y": [1e3 * count for count in rooms]}
            cls.job = self.fit(columns)
        self.path = f"/v1/models/{self.job['id']}/predict"

    def test_a_row_is_answered_as_it_is_alone(self):
        keys = [{"Room_Count": 1}, {"room count": 2}, {"ROOMCOUNT": 3}, {"RoomCount": 9, "room count": 4}]
        keys += [{"room count": None, "RoomCount": 9}, {"RoomCount": 5}, {"room\u00a0count": 6}]
        rows = [{"noise": 0, **row, "floor": 1} for row in keys]
        alone = [self.predictions(self.job, [row])[0] for row in rows]
        self.assertEqual([round(answer["value"], -3) for answer in alone], [1e3, 2e3, 3e3, 4e3, 3e3, 5e3, 6e3])
        self.assertEqual(self.predictions(self.job, rows), alone)
        lines = "\n".join(map(json.dumps, reversed(rows))).encode()
        self.assertEqual(self.server.post(self.path, lines)["predictions"], alone[::-1])

    def test_two_loose_keys_for_one_column_are_refused(self):
        response = self.server.request("POST", self.path, {"rows": [{"Floor": 1, "FLOOR": 2}]})
        self.assert_problem(response, 400, "invalid_json", ["floor", "twice"])

    def test_a_gap_is_named_where_training_had_none(self):
        rows = [{"noise": 0, "room count": 2, "floor": None}, {"noise": 0, "rom count": 2, "floor": 1}]
        self.assertEqual(codes(self.server.predict(self.job["id"], rows[:1])), [])
        expected = 'missing here, but never in training: "room count" in {} row(s)'
        self.assertEqual(detail(self.server.predict(self.job["id"], rows), "missing_values"), expected.format(1))
        blank = self.server.post(self.path, b"noise,room count,floor\n0,,1\n1,,2\n")
        self.assertEqual(detail(blank, "missing_values"), expected.format(2))

    def test_an_overflow_is_named(self):
        rows = [{"noise": 0, "room count": count, "floor": 1, "y": 0} for count in (1, 1e308, 2, -1e308)]
        reply = self.server.predict(self.job["id"], rows)
        self.assertEqual([answer["value"] is None for answer in reply["predictions"]], [False, True] * 2)
        self.assertRegex(detail(reply, "overflow"), r'^2 prediction.* row 2, .* 1e\+308 in "room count"')
        as_csv = self.server.request("POST", self.path, {"rows": rows}, {"Accept": "text/csv"})
        self.assertEqual(json.loads(as_csv.headers["Traind-Warnings"]), reply["warnings"])
        self.assertIn("overflow", codes(self.evaluate(self.job, rows)))
