"""A wrong spec is refused at submission, with all its mistakes and none that only follow from them."""

from modelling import ModellingTest, dense, graph, layer


class Mistakes(ModellingTest):
    def test_each_has_its_pointer(self):
        for pointer, words, changes in [
            ("/target", 'did you mean "open"', {"target": "opne"}),
            ("/task", "choose from binary, multiclass, ", {"task": "classification"}),
            ("/target/1", "twice", {"target": ["sales", "sales"]}),
            ("/target", "only a regression", {"target": ["open", "size"], "task": "multiclass"}),
            ("/target", "below 0", {"target": "a", "features": ["b"], "task": "count"}),
            ("/task", "has 3", {"target": "size", "task": "binary"}),
            ("/loss", "cross_entropy", {"task": "binary", "loss": "huber"}),
            ("/positive_class", 'did you mean "yes"', {"positive_class": "yess"}),
            ("/positive_class", "would do nothing", {"target": "size", "positive_class": "small"}),
            ("/class_weight", "would do nothing", {"target": "sales", "class_weight": "balanced"}),
            ("/class_weight", "weight of 0", {"class_weight": {"yes": 0, "no": 0}}),
            ("/sample_weight", "is the target", {"target": "days", "sample_weight": "days"}),
            ("/sample_weight", "0 or more", {"features": ["b"], "sample_weight": "a"}),
            ("/exposure", "more than 0", {"target": "visits", "exposure": "weight"}),
            ("/exposure", "would do nothing", {"task": "binary", "exposure": "days"}),
            ("/exposure", "a sequence", {"target": "visits", "exposure": "days", "sequence": {"time": "a"}}),
            ("/features/1", "is the target", {"features": ["a", "open"]}),
            ("/features/1", "twice", {"features": ["a", "a"]}),
            ("/features", "no column is left", {"features": None, "ignore": list(self.rows[0])}),
            ("/target", "is a category", {"task": "regression"}),
            ("/sample_weight", "is a category", {"sample_weight": "size"}),
            ("/validation", "not both", {"validation": {"dataset": self.spec()["dataset"], "fraction": 0.1}}),
            ("/init/from", "is needed", {"init": {"skip": ["dense_1"]}}),
            (
                "/optimizer/type",
                "dropout",
                {"model": graph(layer("dropout", rate=0.1), dense(1)), "optimizer": "lbfgs"},
            ),
            ("/ignore", "would do nothing", {"ignore": ["a"]}),
            ("/preprocessing/columns/rent", "not a feature", {"preprocessing": {"columns": {"rent": "number"}}}),
            ("/preprocessing/columns/town", "cannot take", {"preprocessing": {"columns": {"town": "number"}}}),
            (
                "/model/multiclass",
                "would do nothing",
                {"model": {"type": "linear", "multiclass": "ovr"}},
            ),
            ("/training/epochs", 'not "3"', {"training": {"epochs": "3"}}),
            ("/training/early_stopping/metric", "no metric", {"training": {"early_stopping": {"metric": "rmse"}}}),
            ("/epochs", 'belongs in "training"', {"epochs": 3}),
            ("/optimizer/lr", "learning_rate", {"optimizer": {"lr": 0.1}}),
            ("/optimiser", 'did you mean "optimizer"', {"optimiser": {}}),
        ]:
            with self.subTest(**changes):
                self.assertIn(words, self.assert_refused(pointer, **changes))

    def test_a_validation_dataset_must_have_what_the_model_needs(self):
        for absent in ("town", "visits", "days"):
            other = self.upload([{name: value for name, value in row.items() if name != absent} for row in self.rows])
            changes = {"target": "visits", "exposure": "days", "validation": {"dataset": other}}
            self.assertIn(absent, self.assert_refused("/validation/dataset", **changes))

    def test_a_target_must_have_something_to_learn(self):
        for words, value in [("only one value", "yes"), ("is a datetime", "2024-01-01")]:
            dataset = self.upload([{**row, "open": value} for row in self.rows[:20]])
            self.assertIn(words, self.assert_refused("/target", dataset=dataset))
        strangers = {"dataset": self.upload([{**row, "open": "maybe"} for row in self.rows[:20]])}
        self.assertIn("none of its rows", self.assert_refused("/validation/dataset", validation=strangers))

    def test_a_missing_dataset_hides_no_other_mistake(self):
        changes = {"model": graph(dense(1, inputs=["nowhere"])), "schedule": {"decay_sqrt": True}, "seed": 0.5}
        self.assert_refused(
            "/dataset", "/model/layers/0/inputs/0", "/schedule/decay_sqrt", "/seed", dataset="ds_0", **changes
        )

    def test_a_wrong_output_layer_hides_no_other_mistake(self):
        changes = {
            "/model/layers/0": {"model": graph(dense(5))},
            "/frozen/0": {"frozen": ["base"]},
            "/class_weight/maybe": {"class_weight": {"maybe": 2}},
            "/init/variables/w": {"init": {"variables": {"w": [1]}}},
            "/optimizer/lr_multipliers/base": {"optimizer": {"lr_multipliers": {"base": 2}}},
            "/schedule/cosine/eta_min": {"schedule": {"cosine": {"eta_min": 2}}},
            "/training/early_stopping/metric": {"training": {"early_stopping": {"metric": "r2"}}},
        }
        self.assert_refused(*changes, **{key: value for change in changes.values() for key, value in change.items()})

    def test_one_mistake_is_not_blamed_on_other_settings(self):
        self.assert_refused("/schedule/decay", schedule={"decay": -1, "decay_sqrt": True})
        self.assert_refused("/task", target="weight", task="multiclas", class_weight="balanced")

    def test_thousands_of_mistakes_are_cut_short(self):
        names = [f"nothing_{number}" for number in range(10000)]
        for changes in [
            {"frozen": names},
            {"optimizer": {"lr_multipliers": dict.fromkeys(names, 1)}},
            {"features": names},
        ]:
            response = self.server.request("POST", "/v1/jobs", self.spec(model=graph(*[dense(1)] * 200), **changes))
            self.assertEqual(len(self.assert_problem(response, 422, "invalid_spec")["errors"]), 100)

    def test_any_value_anywhere_gets_an_answer(self):
        """Each member of a full spec in turn, replaced by values of the wrong kind or size."""
        changes = {"model": graph(dense(2), dense(1)), "training": {"epochs": 1, "converge": {}, "early_stopping": {}}}
        spec = self.validate(**changes)["spec"]
        containers = [spec]
        for container in containers:
            for key in list(container) if isinstance(container, dict) else range(len(container)):
                original = container[key]
                containers += [original] if isinstance(original, (dict, list)) else []
                for container[key] in (None, -1, 1e300, "", [[]], {"": {}}):
                    self.assertIn(self.server.request("POST", "/v1/jobs/validate", spec).status, (200, 422), spec)
                container[key] = original
