"""Text columns, as hashed terms and as tokens."""

import math

from harness import SANITIZER
from kinds import reviews
from modelling import ALL_ROWS, ModellingTest, dense, example, graph, layer


def encoded_as(**settings):
    return {"preprocessing": {"columns": {"review": settings}}}


class TextTest(ModellingTest):
    rows = reviews()

    def spec(self, **changes):
        return super().spec(**{"target": "mood", "features": None, **changes})

    def on_texts(self, texts, *layers, **changes):
        """A model that has only been initialised."""
        rows = [{"review": text, "mood": index % 2} for index, text in enumerate(texts)]
        dataset = self.server.upload(rows, "?types=review:text")["id"]
        model = graph(layer("input", name="in"), *layers, dense(1))
        return self.train(dataset=dataset, model=model, training={"epochs": 0}, **ALL_ROWS, **changes)

    def inputs(self, job, *texts):
        return [each["output"] for each in self.predictions(job, [{"review": text} for text in texts], "?layer=in")]


class Hashed(TextTest):
    def test_the_example_knows_a_word_by_its_parts(self):
        job = self.train(**example("text"), **({"training": {"epochs": 5}} if SANITIZER else {}))
        self.assertEqual(job["spec"]["preprocessing"]["columns"]["review"]["encoding"], "hashed")
        self.assertGreater(job["result"]["validation"]["auc"], 0.98)
        found = self.predictions(job, [{"review": "WONDERFULLY done"}, {"review": "such tediousness"}])
        self.assertEqual([each["label"] for each in found], ["good", "bad"])
        response = self.server.request("GET", f"/v1/models/{job['id']}/model.onnx")
        self.assert_problem(response, 422, "not_in_onnx", ["review", "hashed"])

    def test_texts_without_spaces_are_no_ids(self):
        def features(spell, **others):
            rows = [
                {"id": i, "review": spell(i), "mood": i % 2, **{k: f(i) for k, f in others.items()}} for i in range(30)
            ]
            columns = self.validate(dataset=self.upload(rows), training={"epochs": 0})["spec"]["preprocessing"][
                "columns"
            ]
            return {name: settings["encoding"] for name, settings in columns.items()}

        for start in ["这部电影很好", "ภาพยนตร์เรื่องนี้ดีมาก"]:
            found = features(f"{start}{{}}".format, stars=lambda i: i % 5)
            self.assertEqual(found, {"review": "hashed", "stars": "robust"})
        address = "https://shop.example/reviews/of/the/film/{}".format
        self.assertEqual(features(address), {"review": "hashed"})
        self.assertEqual(features(address, stars=lambda i: i % 5), {"stars": "robust"})

    def test_many_classes_get_a_wider_network(self):
        def units(classes):
            rows = [{"review": f"a word on {i} things", "mood": f"mood {i % classes}"} for i in range(80)]
            return self.validate(dataset=self.upload(rows))["spec"]["model"]["layers"][0]["units"]

        self.assertEqual([units(7), units(8)], [32, 96])

    def test_the_inputs_are_tf_idf_of_the_commonest_terms(self):
        words_only = encoded_as(encoding="hashed", characters=0, word_pairs=False)
        job = self.on_texts(["a b c", "a b", "a b b", "a d", "a d e", ""], **words_only)
        weights = [1 + math.log(6 / 5), (1 + math.log(3)) * (1 + math.log(6 / 3)), 0]
        expected = [2 * weight / math.hypot(*weights) for weight in weights]
        self.assert_close(self.inputs(job, "B a b c B", "unheard of", None), [expected, [0] * 3, [0] * 3], 1e-6)

    def test_pairs_tell_the_order_and_runs_the_form_of_a_number(self):
        job = self.on_texts(["not good 1234", "good not"] * 2)
        first, second, number, nothing = self.inputs(job, "not good", "good not", "9876", "xyz")
        self.assertNotEqual(first, second)
        self.assertEqual((any(number), any(nothing)), (True, False))
        capped = self.on_texts(["not good 1234", "good not"] * 2, **encoded_as(encoding="hashed", max_terms=5))
        self.assertEqual(len(self.inputs(capped, "good")[0]), 5)


class Tokens(TextTest):
    def test_the_example_and_the_auto_model_learn_which_word_comes_last(self):
        dataset = self.upload(reviews(600, has_twists=True))
        for spec in [example("tokens"), {**encoded_as(encoding="tokens"), "training": {"epochs": 12}}]:
            job = self.train(**{**spec, **({"training": {"epochs": 1}} if SANITIZER else {})}, dataset=dataset)
            self.assertEqual(self.summary(job)["layers"][0]["type"], "embedding")
            self.assertGreater(job["result"]["validation"]["accuracy"], 0.3 if SANITIZER else 0.95)

    def test_the_commonest_words_fill_the_embedding_in_any_script(self):
        layers = [layer("embedding", input_dim=7, output_dim=2), layer("flatten")]
        texts = ["don't DON’T don't Don't don't", "ÄRGER ärger Ärger ärger", "猫猫猫", "!!", "a a rare"]
        job = self.on_texts(texts, *layers)
        self.assertEqual(job["spec"]["preprocessing"]["columns"], {"review": {"encoding": "tokens", "length": 5}})
        found = self.inputs(job, "Ärger! Don't", "犬猫 rare a", "a " * 9, None)
        self.assertEqual(found, [[3, 5, 2, 0, 0], [1, 4, 1, 6, 0], [6] * 5, [0] * 5])

    def test_tokens_need_an_embedding_that_holds_them(self):
        linear = {"model": {"type": "linear"}, **encoded_as(encoding="tokens")}
        self.assertIn("no embedding reads", self.assert_refused("/preprocessing/columns/review", **linear))
        tiny = graph(layer("embedding", input_dim=1, output_dim=2), layer("flatten"), dense(1))
        self.assertIn("input_dim of 2", self.assert_refused("/model/layers/0", model=tiny))
