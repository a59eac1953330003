"""Jobs that build on a pretrained model."""

import random

import tensor_files
from folders import PICTURES, files_of
from harness import traind
from kinds import png_of
from modelling import ModellingTest, codes
from workbooks import zipped


def reviews(count=120, seed=0):
    """A `mood` that one word of the text tells, and a `score` that needs the `stars` too."""
    generator = random.Random(seed)

    def review(index):
        words = [*generator.choices(["my", "card", "the", "transfer", "was"], k=3), f"n{index}"]
        is_glad, stars = index % 2, generator.randint(1, 5)
        text = " ".join([*words, *["great" if is_glad else "awful"] * 4])
        return {"text": text, "stars": stars, "mood": ["sad", "glad"][is_glad], "score": stars + 2.5 * is_glad}

    return [review(index) for index in range(count)]


def photographs(count=20):
    """Red ones and blue ones."""
    generator = random.Random(0)

    def photograph(channel):
        return png_of(
            [[generator.randrange(100) + 150 * (it % 3 == channel) for it in range(120)] for _ in range(36)], 3
        )

    pictures = {
        f"{name}/{it}.png": photograph(channel) for name, channel in [("red", 0), ("blue", 2)] for it in range(count)
    }
    return zipped({**pictures, "red/broken.png": PICTURES[0][:60]})


class PretrainedTest(ModellingTest):
    rows = reviews()

    def spec(self, **changes):
        return super().spec(**{"target": "mood", "features": ["text"], **changes})

    def add(self, name):
        return self.server.post("/v1/models", zipped(files_of(name)))["id"]

    def download(self, job):
        return self.server.request("GET", f"/v1/models/{job['id']}/model.safetensors").body

    def accuracy(self, job):
        return self.evaluate(job, reviews(seed=1))["metrics"]["accuracy"]


class Named(PretrainedTest):
    def test_a_head_learns_from_embeddings_and_its_file_works_alone(self):
        backbone = self.add("bert")
        job = self.train(model={"type": "pretrained", "from": backbone})
        self.assertEqual(job["spec"]["preprocessing"]["columns"]["text"]["from"], backbone)
        self.assertGreater(self.accuracy(job), 0.9)
        self.assert_repeats(job)
        before, content = self.predictions(job), self.download(job)
        names = tensor_files.decode(content)[0]
        self.assertEqual(
            [it for it in names if "word_embeddings" in it], ["backbone_1/embeddings.word_embeddings/embeddings"]
        )
        self.server.delete(f"/v1/models/{backbone}")
        self.assertEqual(self.predictions(self.server.post("/v1/models", content)), before)
        self.assertGreater(self.accuracy(self.train(init={"from": job["id"]}, training={"epochs": 1})), 0.9)

    def test_other_columns_join_at_the_head(self):
        for train in ["head", "all"]:
            with self.subTest(train):
                model = {"type": "pretrained", "from": self.add("bert"), "train": train}
                data = {"target": "score", "task": "regression", "features": ["stars", "text"]}
                job = self.train(model=model, **data, training={"epochs": 80})
                self.assertGreater(job["result"]["validation"]["r2"], 0.7)

    def test_all_moves_the_lower_layers_less_and_not_the_frozen(self):
        backbone = self.add("bert")
        model = {"type": "pretrained", "from": backbone, "train": "all"}
        job = self.train(model=model, frozen=["encoder.layer.0"], training={"epochs": 3})
        rates = dict(job["spec"]["optimizer"]["lr_multipliers"])
        self.assertLess(rates["embeddings.word_embeddings/"], rates["encoder.layer.1.attention/"] / 2)
        old, new = self.server.variables(backbone), self.variables(job)
        self.assertEqual(
            {it for it in old if old[it] == new[it]}, {it for it in old if it.startswith("encoder.layer.0.")}
        )
        self.assert_repeats(job)

    def test_going_on_from_a_fine_tuned_model_is_as_gentle(self):
        model = {"type": "pretrained", "from": self.add("bert"), "train": "all"}
        first = self.train(model=model, features=["stars", "text"], training={"epochs": 1})
        before = dict(first["spec"]["optimizer"]["lr_multipliers"])
        for model in [None, first["spec"]["model"]]:
            spec = self.validate(model=model, features=["stars", "text"], init={"from": first["id"]})["spec"]
            self.assertEqual(spec["optimizer"]["learning_rate"], first["spec"]["optimizer"]["learning_rate"])
            rates = dict(spec["optimizer"]["lr_multipliers"])
            self.assertEqual(list(rates), list(before))
            self.assert_close(list(rates.values()), list(before.values()), 0.01)

    def test_photographs_are_read_again_as_the_model_wants_them(self):
        dataset = self.server.upload(photographs())["id"]
        for name, train in [("dinov2", "head"), ("resnet", "all")]:
            with self.subTest(train):
                model = {"type": "pretrained", "from": self.add(name), "train": train}
                job = self.train(model=model, dataset=dataset, target="label", features=None, training={"epochs": 150})
                described = self.server.get(f"/v1/models/{job['id']}")
                self.assertEqual(described["columns"][0]["shape"], [16, 16, 3] if train == "head" else [20, 20, 3])
                scores = self.server.post(f"/v1/models/{job['id']}/evaluate", {"dataset": dataset})
                self.assertEqual((scores["rows"], scores["metrics"]["accuracy"]), (40, 1))

    def test_the_names_of_photographs_do_not_give_their_classes_away(self):
        model = {"type": "pretrained", "from": self.add("dinov2")}
        dataset = self.server.upload(photographs(8))["id"]
        resolved = self.validate(model=model, dataset=dataset, target="label", features=None)
        self.assertEqual(resolved["spec"]["features"], ["image"])

    def test_any_family_takes_an_embedding_and_a_validation_dataset_is_embedded_too(self):
        columns = {"text": {"encoding": "embedding", "from": self.add("bert")}}
        validation = {"dataset": self.upload(reviews(30, seed=2))}
        job = self.train(model={"type": "linear"}, preprocessing={"columns": columns}, validation=validation)
        self.assert_close(
            job["result"]["validation"]["log_loss"],
            self.evaluate(job, reviews(30, seed=2))["metrics"]["log_loss"],
            1e-5,
        )

    def test_a_ridge_classifier_takes_a_class_name_as_an_example(self):
        def train(rows, class_names):
            model = {"type": "ridge_classifier", "random_features": 64, "class_names": class_names}
            fields = {"preprocessing": {"columns": columns}, "validation": {"fraction": 0}}
            return self.train(dataset=self.upload(rows), model=model, **fields)

        columns = {"text": {"encoding": "embedding", "from": self.add("bert")}}
        swapped = [{**row, "mood": {"glad": "awfulAwful", "sad": "great_great"}[row["mood"]]} for row in self.rows[:16]]
        asked = [{"text": "awful awful"}, {"text": "great great"}]
        told, untold = (self.predictions(train(swapped, it), asked) for it in [True, False])
        for with_names, without, name in zip(told, untold, ["awfulAwful", "great_great"]):
            self.assertGreater(with_names["probabilities"][name], without["probabilities"][name])
        numbered = [{**row, "mood": len(row["mood"])} for row in self.rows[:16]]
        self.assertEqual(*(self.predictions(train(numbered, it), asked) for it in [True, False]))

    def test_a_killed_job_goes_on_to_the_same_bits(self):
        for train in ["head", "all"]:
            model = {"type": "pretrained", "from": self.add("bert"), "train": train}
            spec = self.spec(
                model=model,
                training={"epochs": 3, "checkpoint_seconds": 0},
                validation={"fraction": 0.2, "refit": False},
            )
            with self.server.held_job(spec) as held:
                self.server.freeze_worker(held, "checkpoint")
            self.server.signal_worker(held)
            resumed = self.server.wait(held)
            self.assertEqual(self.variables(resumed), self.variables(self.server.train(spec)))

    def test_mistakes(self):
        texts, pictures = self.add("bert"), self.add("vit")
        trained = self.train(model={"type": "linear"})["id"]
        for reference, words in [("absent", "traind pull"), (trained, "no pretrained model"), (pictures, "do nothing")]:
            self.assertIn(words, self.assert_refused("/model/from", model={"type": "pretrained", "from": reference}))
        self.assert_refused("/init/from", model={"type": "pretrained", "from": texts}, init={"from": trained})
        self.assert_refused("/model/candidates", model={"type": "auto", "candidates": ["fine_tuned"]})
        for settings in [{"encoding": "embedding", "from": pictures}, {"encoding": "subwords"}]:
            self.assert_refused("/preprocessing/columns/text/from", preprocessing={"columns": {"text": settings}})

    def test_the_command_line_names_a_file(self):
        folder = self.temporary_folder()
        (folder / "tiny").write_bytes(self.download({"id": self.add("bert")}))
        (folder / "job.json").write_text('{"target": "label", "model": {"type": "pretrained", "from": "tiny"}}')
        (folder / "data.csv").write_text("text,label\n" + "".join(f"{it['text']},{it['mood']}\n" for it in self.rows))
        self.assertEqual(traind("train", "job.json", "--data", "data.csv", cwd=folder).returncode, 0)
        (folder / "tiny").unlink()
        self.assertEqual(len(traind("predict", "model.safetensors", "data.csv", cwd=folder).stdout.splitlines()), 121)


class Published(PretrainedTest):
    def test_the_auto_model_hints_at_them_and_then_tries_them(self):
        pictures = {"dataset": self.server.upload(photographs())["id"], "target": "label", "features": None}
        for changes, kind, name in [({}, "text", "bert"), (pictures, "image", "dinov2")]:
            (hint,) = [it for it in self.validate(**changes)["warnings"] if it["code"] == "no_pretrained_model"]
            self.assertIn(f"--as pretrained-{kind}", hint["detail"])
            backbone = self.add(name)
            self.server.put(f"/v1/models/pretrained-{kind}", {"model": backbone})
            resolved = self.validate(**changes)
            self.assertNotIn("no_pretrained_model", codes(resolved))
            self.assertEqual(resolved["spec"]["model"]["pretrained"], [backbone])
            job = self.train(**changes)
            tried = [it["name"] for it in job["result"]["candidates"]]
            self.assertEqual(tried[:2], ["pretrained_ridge", "pretrained_head"])
            self.assertGreater(job["result"]["validation"]["accuracy"], 0.9)
            self.assertEqual(self.variables(self.server.train(job["spec"])), self.variables(job))
        declined = self.validate(model={"type": "auto", "pretrained": []})
        self.assertEqual(declined["spec"]["preprocessing"]["columns"]["text"]["encoding"], "hashed")
