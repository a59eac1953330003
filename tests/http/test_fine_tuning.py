"""Jobs that start from another model."""

from modelling import ModellingTest, codes, dense, graph, layer, shops

UNTRAINED = {"training": {"epochs": 0}}


def model(outputs, body="body"):
    return graph(dense(6, "tanh", name=body), layer("batch_normalization", name="norm"), dense(outputs, name="head"))


class FineTuning(ModellingTest):
    @property
    def origin(self):
        cls = type(self)
        if "shared_origin" not in vars(cls):
            cls.shared_origin = self.train(target="size", model=model(3), training={"epochs": 4})
        return cls.shared_origin

    def start(self, **fields):
        return {"from": self.origin["id"], **fields}

    def test_it_loads_what_it_finds_and_keeps_what_is_frozen(self):
        init = self.start(rename={"body": "base"}, skip=["head"])
        job = self.train(model=model(1, "base"), init=init, frozen=["base/kernel", "norm"], training={"epochs": 2})
        sources = {one["name"]: one["source"] for found in self.summary(job)["layers"] for one in found["variables"]}
        self.assertEqual([name for name, source in sources.items() if source != "loaded"], ["head/kernel", "head/bias"])
        self.assertEqual((codes(job)[0], job["spec"]["init"]["from"]), ("partly_loaded", self.origin["model"]))
        old, new = self.variables(self.origin), self.variables(job)
        kept = [name for name in new if new[name] == old[name.replace("base", "body")]]
        self.assertEqual(kept, ["base/kernel", "norm/gamma", "norm/beta", "norm/moving_mean", "norm/moving_variance"])
        self.assert_repeats(job)

    def test_a_frozen_name_covers_the_layers_under_it(self):
        layers = [dense(3, name="block.0"), layer("batch_normalization", name="block.0.norm"), dense(3, name="blocks")]
        spec = {"model": graph(*layers, dense(1)), "frozen": ["block"]}
        old, new = (self.variables(self.train(**spec, training={"epochs": epochs})) for epochs in (0, 2))
        self.assertEqual({name.split("/")[0] for name in new if new[name] != old[name]}, {"blocks", "dense_1"})

    def test_new_data_keeps_the_old_encoders_and_classes(self):
        rows = [{**row, "a": row["a"] + 5} for row in shops(seed=1) if row["town"] != "east" and row["size"] != "large"]
        job = self.train(dataset=self.upload(rows), target="size", features=None, init=self.start(), **UNTRAINED)
        self.assertEqual(self.predictions(job), self.predictions(self.origin))
        self.assert_repeats(job)

    def test_a_new_class_follows_the_old_ones(self):
        dataset = self.upload([{**row, "size": "huge"} if row["a"] > 1 else row for row in self.rows])
        job = self.train(dataset=dataset, target="size", model=model(4), init=self.start(skip=["head"]), **UNTRAINED)
        self.assertEqual(self.server.predict(job["id"], self.rows[:1])["classes"], ["large", "medium", "small", "huge"])

    def test_refit_takes_the_new_datas_encoders(self):
        dataset = self.upload([{**row, "a": 10 * row["a"] + 5} for row in self.rows])
        job = self.train(
            dataset=dataset, target="size", model=model(3), init=self.start(preprocessing="refit"), **UNTRAINED
        )
        self.assert_close(job["result"]["validation"]["loss"], self.origin["result"]["validation"]["loss"], 1e-5)

    def test_a_regression_keeps_its_scale(self):
        first = self.train(target="sales", model="linear")
        dataset = self.upload([{**row, "sales": 3 * row["sales"]} for row in self.rows])
        second = self.train(dataset=dataset, target="sales", init={"from": first["id"]}, **UNTRAINED)
        self.assertEqual(self.predictions(second), self.predictions(first))

    def test_weights_stay_with_their_features(self):
        job = self.train(target="size", features=["town", "noise", "b", "a"], init=self.start(), **UNTRAINED)
        self.assertEqual(self.predictions(job), self.predictions(self.origin))
        other = self.validate(target="size", features=["a", "rent", "noise", "town"], init=self.start())
        self.assertEqual(codes(other), ["other_features"])

    def test_validating_on_rows_that_the_origin_may_know_is_pointed_out(self):
        """An uploaded model has no fingerprints."""
        file = self.server.request("GET", f"/v1/models/{self.start()['from']}/model.safetensors").body
        uploaded = {"from": self.server.post("/v1/models", file)["id"]}
        for validation, warns in [
            ({}, True),
            ({"folds": 3, "shuffle": False}, True),
            ({"shuffle": False}, False),
            ({"time_column": "days"}, False),
            ({"fraction": 0}, False),
            ({"dataset": self.upload(shops(30, seed=1))}, False),
        ]:
            reply = self.validate(target="size", init=uploaded, validation=validation)
            self.assertEqual(codes(reply), ["init_shuffled_split"] * warns, validation)
        other_target = self.validate(model=model(1), init=self.start(skip=["head"]))
        self.assertEqual(codes(other_target), ["partly_loaded"])

    def test_the_origins_model_is_held_to_this_jobs_task(self):
        """The worker reads the model from the resolved spec, and so must find nothing wrong that submission did not."""
        ovr = self.train(target="size", model={"type": "linear", "multiclass": "ovr"}, **UNTRAINED)
        self.assert_repeats(self.train(target=["sales", "rent", "days"], init={"from": ovr["id"]}, **UNTRAINED))
        binary = self.train(model=model(1), **UNTRAINED)
        one_class = self.upload([row for row in self.rows if row["open"] == "yes"])
        self.assert_repeats(self.train(dataset=one_class, init={"from": binary["id"]}, **UNTRAINED))
        gp = self.train(model={"type": "gp", "inducing_points": 4}, **UNTRAINED)
        federated = {"dataset": None, "federated": {"parties": [one_class, self.spec()["dataset"]]}}
        self.assertIn("federated", self.assert_refused("/model/type", **federated, init={"from": gp["id"]}))

    def test_mistakes(self):
        self.assertIn(
            "[6, 3] there, but [6, 1] here",
            self.assert_refused("/init/from", model=model(1), init=self.start(skip=["head/bias"])),
        )
        self.assert_refused("/init/from", init={"from": "nothing"})
        init = self.start(skip=["tail"], rename={"trunk": "body"}, variables={"head/bias": [1]})
        self.assert_refused(
            "/init/skip/0", "/init/rename/trunk", "/init/variables/head~1bias", target="size", init=init
        )
        candidates = {"type": "auto", "candidates": ["smooth"]}
        self.assert_refused("/model/candidates", target="size", init=self.start(), model=candidates)
        strangers = graph(dense(3, name="other"))
        self.assertIn("none of", self.assert_refused("/init/from", target="size", model=strangers, init=self.start()))
        self.assert_refused("/frozen", target="size", init=self.start(), frozen=["body", "norm", "head"])

    def test_a_variable_is_found_by_a_part_that_fits_no_other(self):
        path = f"/v1/models/{self.origin['id']}/variables"
        self.assertEqual(self.server.get(f"{path}/gam")["name"], "norm/gamma")
        self.assert_problem(self.server.request("GET", f"{path}/kernel"), 422, mentions=["body/kernel", "head/kernel"])
        self.assert_problem(self.server.request("GET", f"{path}/norm/gama"), 404, mentions="norm/gamma")
