"""What trees are given of each kind of column, and what their summary says of it."""

import datetime
import random

from modelling import ModellingTest, codes
from tabular import deliveries

QUICK = {"type": "trees", "learning_rate": 0.2}


def made(count, seed, row):
    generator = random.Random(seed)
    return [row(generator) for _ in range(count)]


class TreeInputs(ModellingTest):
    def fit(self, rows, inputs=None, **changes):
        model = {**QUICK, "inputs": inputs or {}, **changes.pop("model", {})}
        return self.train(**{"dataset": self.upload(rows), "target": "y", "features": None, "model": model, **changes})

    def score(self, job, rows, metric):
        return self.evaluate(job, rows)["metrics"][metric]

    def best_input(self, job):
        return self.summary(job)["trees"]["inputs"][0]

    def test_a_ratio_is_found_and_named_by_its_columns(self):
        def loan(generator):
            income, share = generator.lognormvariate(0, 3), generator.uniform(0.9, 1.1)
            return {"debt": income * share, "income": income, "age": generator.random(), "y": share > 1}

        job, plain = self.fit(made(600, 0, loan)), self.fit(made(600, 0, loan), model={"max_leaves": 16})
        self.assertGreater(self.score(job, made(300, 1, loan), "accuracy"), 0.97)
        self.assertLess(self.score(plain, made(300, 1, loan), "accuracy"), 0.8)
        self.assertCountEqual(self.best_input(job)["columns"], ["debt", "income"])
        columns = self.summary(job)["trees"]["columns"]
        self.assertCountEqual([entry["column"] for entry in columns[:2]], ["debt", "income"])
        self.assert_close(sum(entry["gain"] for entry in columns), 1, 1e-5)
        self.assertCountEqual([entry["column"] for entry in job["result"]["importance"][:2]], ["debt", "income"])
        self.assertEqual({entry["name"] for entry in self.summary(plain)["trees"]["inputs"]}, {"debt", "income", "age"})
        self.assert_repeats(job)

    def test_a_pair_of_categories_tells_what_neither_does(self):
        def request(generator):
            role, resource = generator.randrange(16), generator.randrange(16)
            return {
                "role": f"r{role}",
                "resource": f"s{resource}",
                "y": random.Random(16 * role + resource).random() < 0.5,
            }

        job = self.fit(made(2000, 0, request))
        self.assertGreater(self.score(job, made(300, 1, request), "accuracy"), 0.97)
        self.assertCountEqual(self.best_input(job)["columns"], ["role", "resource"])
        self.assertIn("unseen_category", codes(self.server.predict(job["id"], [{"role": "new", "resource": "s1"}])))

    def test_levels_of_noise_are_not_learnt_and_the_score_says_so(self):
        def sale(generator):
            return {
                "clerk": f"c{generator.randrange(300)}",
                "till": f"t{generator.randrange(300)}",
                "y": generator.random() < 0.5,
            }

        job = self.fit(made(1000, 0, sale), validation={"folds": 3})
        self.assertLess(job["result"]["validation"]["auc"], 0.57)
        self.assertLess(self.score(job, made(1000, 1, sale), "log_loss"), 0.705)

    def test_many_classes_get_no_more_inputs(self):
        def parcel(generator):
            street = generator.randrange(120)
            return {"street": f"s{street}", "y": f"depot {street % 40}"}

        job = self.fit(made(1200, 0, parcel), training={"epochs": 25})
        self.assertEqual(self.summary(job)["trees"]["input_count"], 17)
        self.assertGreater(self.score(job, made(300, 1, parcel), "accuracy"), 0.95)

    def test_a_text_is_scored_by_all_its_words(self):
        def review(generator):
            words = [generator.randrange(600) for _ in range(30)]
            stars = sum(word % 2 for word in words)
            return {"review": " ".join(f"w{word}" for word in words), "price": generator.random(), "y": stars}

        job = self.fit(made(1500, 0, review), task="regression")
        self.assertEqual(self.best_input(job)["name"], "linear score of review")
        self.assertGreater(self.score(job, made(200, 1, review), "r2"), 0.5)

    def test_the_telling_terms_of_a_wide_sparse_vector_are_kept(self):
        def line(generator):
            y = generator.randrange(2)
            indices = {*generator.sample(range(1, 40000), 20), *([41234] if y else []), 50000}
            return " ".join([str(y), *(f"{index}:1" for index in sorted(indices))])

        dataset = self.server.upload("\n".join(made(400, 0, line)).encode(), "?format=libsvm")
        job = self.train(dataset=dataset["id"], target="label", features=None, model={**QUICK, "max_leaves": 4})
        self.assertEqual(job["result"]["validation"]["accuracy"], 1)
        self.assertRegex(self.best_input(job)["name"], r"\[4123[34]\]")

    def test_a_date_gives_its_parts(self):
        job = self.fit(deliveries(1500), target="minutes")
        names = [entry["name"] for entry in self.summary(job)["trees"]["inputs"][:12]]
        self.assertIn("ordered [weekday]", names)
        self.assertTrue({"ordered [hour]", "ordered [time of day]"} & set(names), names)
        self.assertGreater(self.score(job, deliveries(300, 1), "r2"), 0.9)

    def test_two_dates_give_the_time_between_them(self):
        def order(generator):
            placed, days = (
                datetime.date(2015, 1, 1) + datetime.timedelta(generator.randrange(3000)),
                generator.randrange(9),
            )
            return {"placed": str(placed), "sent": str(placed + datetime.timedelta(days)), "y": days > 3}

        self.assertGreater(self.score(self.fit(made(600, 0, order)), made(200, 1, order), "accuracy"), 0.97)

    def test_numbers_that_a_float32_cannot_tell_apart(self):
        for start, step in [(1.7e12, 1), (0, 1e-60), (1e300, 1e290)]:
            with self.subTest(start=start, step=step):
                rows = [{"meter": start + i % 20 * step, "y": i % 20 > 12} for i in range(200)]
                self.assertEqual(self.score(self.fit(rows, features=["meter"]), rows, "accuracy"), 1)

    def test_a_box_that_is_ticked_or_blank_is_a_feature(self):
        rows = [{"ticked": 1 if i % 3 else None, "x": i % 7, "y": i % 3 > 0} for i in range(90)]
        self.assertEqual(self.score(self.fit(rows), rows, "accuracy"), 1)

    def test_only_trees_take_their_encodings(self):
        for column, encoding in [("a", "raw"), ("town", "ordinal")]:
            preprocessing = {"columns": {column: {"encoding": encoding}}}
            self.validate(model=QUICK, preprocessing=preprocessing)
            self.assert_refused(
                f"/preprocessing/columns/{column}", model={"type": "linear"}, preprocessing=preprocessing
            )

    def test_tokens_are_refused(self):
        preprocessing = {"columns": {"town": {"encoding": "tokens"}}}
        self.assert_refused("/preprocessing/columns/town", model=QUICK, preprocessing=preprocessing)

    def test_the_summary_as_text_names_each_statistic_by_its_class(self):
        job = self.fit([{"x": f"c{i % 12}", "y": "abc"[i % 3]} for i in range(120)], training={"epochs": 5})
        text = self.server.request("GET", f"/v1/jobs/{job['id']}/summary", headers={"Accept": "text/plain"}).text
        self.assertRegex(text, r"\nmean target \[[abc]\] by x +[\d.]+% +\d+ *\n")
        self.assertIn("Trees: 5\n", text)

    def test_trees_take_the_encodings_of_networks_too(self):
        columns = {"a": {"encoding": "robust", "bins": 8}, "b": {"encoding": "number"}, "town": {"encoding": "one_hot"}}
        job = self.train(target="sales", model=QUICK, preprocessing={"columns": columns})
        self.assertGreater(job["result"]["validation"]["r2"], 0.6)
