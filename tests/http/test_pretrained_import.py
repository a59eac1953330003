"""Hugging Face folders become models that give transformers' own embeddings."""

import io
import json
import re
import struct
import tarfile

import tensor_files
from folders import COLOURS, PICTURES, PIECES, TEXTS, files_of, make_tensors, pixels_of, record, sentencepiece_model
from modelling import ModellingTest
from workbooks import zipped

ROWS = [{"text": text} for text in TEXTS]


def tarred(files):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for name, member in files.items():
            entry = tarfile.TarInfo(f"./models/tiny/{name}")
            entry.size = len(member)
            archive.addfile(entry, io.BytesIO(member))
    return content.getvalue()


def without(files, *names):
    return {name: content for name, content in files.items() if name not in names}


def timm_name(name):
    name = re.sub(r"encoder.stages.(\d).layers", lambda found: f"layer{int(found[1]) + 1}", name)
    name = name.replace("shortcut.convolution", "downsample.0").replace("shortcut.normalization", "downsample.1")
    parts = {"convolution": "conv", "normalization": "bn"}
    pattern = r"(?:embedder.embedder|layer\.(\d))\.(convolution|normalization)"
    return re.sub(pattern, lambda found: f"{parts[found[2]]}{int(found[1] or 0) + 1}", name)


class ImportTest(ModellingTest):
    def add(self, files):
        return self.server.post("/v1/models", zipped(files))["id"]

    def outputs(self, model, body, query=""):
        return [it["output"] for it in self.server.post(f"/v1/models/{model}/predict{query}", body)["predictions"]]

    def ids(self, model):
        return [[it for it in row if it] for row in self.outputs(model, {"rows": ROWS}, "?layer=input")]


class Texts(ImportTest):
    def test_wordpiece_models_have_the_same_tokens_and_embeddings(self):
        for name in ["bert", "distilbert"]:
            with self.subTest(name):
                model = self.add(files_of(name))
                self.assertEqual(self.ids(model), record()[name]["ids"])
                self.assert_close(self.outputs(model, {"rows": ROWS}), record()[name]["outputs"], 2e-5)

    def test_xlm_roberta_has_them_too_but_for_the_id_of_its_first_token(self):
        model, wanted = self.add(files_of("xlm-roberta")), record()["xlm-roberta"]
        # These tiny rules of normalisation know no other spaces than the plain one.
        plain = [index for index, text in enumerate(TEXTS) if "\t" not in text]
        ids, outputs = self.ids(model), self.outputs(model, {"rows": ROWS})
        self.assertEqual([ids[it] for it in plain], [[1, *wanted["ids"][it][1:]] for it in plain])
        self.assert_close([outputs[it] for it in plain], [wanted["outputs"][it] for it in plain], 2e-5)

    def test_a_tar_with_shards_and_a_tokenizer_json(self):
        tensors = list(make_tensors(record()["bert"]["shapes"]).items())
        files = without(files_of("bert"), "vocab.txt", "model.safetensors")
        for index in range(2):
            files[f"model-0000{index + 1}-of-00002.safetensors"] = tensor_files.encode(dict(tensors[index::2]))
        wordpiece = {"continuing_subword_prefix": "##", "vocab": {piece: it for it, piece in enumerate(PIECES)}}
        files["tokenizer.json"] = json.dumps({"model": wordpiece, "added_tokens": [{"content": "[SEP]"}]}).encode()
        model = self.server.post("/v1/models", tarred(files))["id"]
        self.assert_close(self.outputs(model, {"rows": ROWS}), record()["bert"]["outputs"], 2e-5)

    def test_it_is_a_model_like_any_other_that_has_no_target(self):
        model = self.server.post("/v1/models", zipped(files_of("bert")))
        self.assertEqual((model["type"], model["task"], model["embedding_width"]), ("pretrained", None, 8))
        self.assertEqual([(column["name"], column["type"]) for column in model["columns"]], [("text", "text")])
        route = f"/v1/models/{model['id']}"
        self.assert_problem(self.server.request("POST", f"{route}/evaluate", {"rows": ROWS}), 422, "no_target")
        self.assert_problem(self.server.request("POST", f"{route}/predict?coverage=0.9", {"rows": ROWS}), 422)
        self.assert_problem(self.server.request("GET", f"{route}/model.onnx"), 422, "not_in_onnx")
        self.assertEqual(self.server.request("GET", f"{route}/model.safetensors?layout=torch").status, 200)
        again = self.server.post("/v1/models", self.server.request("GET", f"{route}/model.safetensors").body)["id"]
        self.assert_close(self.outputs(again, {"rows": ROWS * 30}), record()["bert"]["outputs"] * 30, 2e-5)


class Pictures(ImportTest):
    def check(self, model, name):
        """The reference rounds its pixels between the two passes of resizing, and we do not."""
        self.assert_close([self.outputs(model, it)[0] for it in PICTURES], record()[name]["outputs"], 0.02)

    def test_each_architecture_gives_the_same_embeddings(self):
        for name in ["resnet", "basic-resnet", "vit", "dinov2"]:
            with self.subTest(name):
                self.check(self.add(files_of(name)), name)

    def test_timms_names_and_settings(self):
        tensors = {timm_name(name): it for name, it in make_tensors(record()["basic-resnet"]["shapes"]).items()}
        settings = {"input_size": [3, 20, 20], "crop_pct": 0.8, "interpolation": "bicubic"}
        settings |= {"mean": COLOURS["image_mean"], "std": COLOURS["image_std"]}
        config = json.dumps({"architecture": "resnet10", "pretrained_cfg": settings})
        self.check(self.add({"config.json": config, "model.safetensors": tensor_files.encode(tensors)}), "basic-resnet")

    def test_a_stored_dataset_is_read_again_from_its_files(self):
        dataset = self.server.upload(zipped({f"waves/{it}.png": PICTURES[it] for it in range(2)}), "?image_size=4x4")
        found = self.outputs(self.add(files_of("dinov2")), {"dataset": dataset["id"]})
        self.assert_close(found, record()["dinov2"]["outputs"], 0.02)

    def test_an_array_of_its_size_is_taken_as_it_is(self):
        array = [[line[at : at + 3] for at in range(0, 48, 3)] for line in pixels_of(16, 16)]
        (pixels,) = self.outputs(self.add(files_of("dinov2")), {"rows": [{"image": array}]}, "?layer=input")
        self.assert_close(pixels, [[[level / 255 for level in pixel] for pixel in line] for line in array], 1e-6)


class Refusals(ImportTest):
    def check(self, files, *mentions):
        self.assert_problem(self.server.request("POST", "/v1/models", zipped(files)), 422, mentions=mentions)

    def test_what_is_missing_or_unknown_is_named(self):
        bert = files_of("bert")
        self.check(files_of("bert", model_type="quokka"), "quokka", "distilbert", "dinov2")
        self.check({"config.json": '{"architecture": "resnet50d"}'}, "resnet50d", "timm")
        self.check(without(bert, "config.json"), "no config.json")
        self.check({"archive/data.pkl": b"\x80\2"}, "data.pkl", "pickle")
        self.check({"config.json": '{"class_name": "Sequential"}', "model.weights.h5": b""}, "Keras's .keras")
        self.check({**bert, "config.json": "{"}, "config.json cannot be read")
        self.check(without(bert, "vocab.txt"), "no tokenizer")
        self.check(without(bert, "1_Pooling/config.json"), "1_Pooling/config.json")
        self.check(
            {**without(bert, "model.safetensors"), "pytorch_model.bin": b"\x80\2"}, "pytorch_model.bin", "pickle"
        )
        self.check(without(files_of("vit"), "preprocessor_config.json"), "preprocessor_config.json")
        self.assertEqual(self.server.get("/v1/models")["data"], [])

    def test_settings_that_would_give_other_numbers(self):
        bert = files_of("bert")
        self.check(files_of("bert", hidden_act="gelu_new"), "gelu_new")
        self.check(files_of("bert", position_embedding_type="relative_key"), "position_embedding_type")
        self.check(files_of("dinov2", use_swiglu_ffn=True), "use_swiglu_ffn")
        self.check({**bert, "modules.json": '[{"type": "sentence_transformers.models.Dense"}]'}, "Dense")
        self.check({**bert, "1_Pooling/config.json": '{"pooling_mode_max_tokens": true}'}, "must pool")
        self.check({**bert, "tokenizer.json": '{"added_tokens": [{"content": "covid"}]}'}, "covid")

    def test_weights_that_do_not_fit(self):
        self.check(files_of("bert", num_hidden_layers=3), "encoder.layer.2")
        self.check(files_of("bert", hidden_size=1 << 24), "does not fit")
        self.check(files_of("bert", num_attention_heads=3), "does not fit")
        self.check(files_of("resnet", depths=[1, 1, 1, 1]), "stage 2")
        self.check({**files_of("bert"), "vocab.txt": "\n".join([*PIECES, "more"])}, "weights have only")
        tensors = make_tensors(record()["bert"]["shapes"])
        tensors["embeddings.LayerNorm.bias"] = ("F32", [8], struct.pack("<8f", *[float("nan")] * 8))
        self.check(files_of("bert", tensors), "not finite")

    def test_rules_of_normalisation_that_lead_out_of_their_trie(self):
        def with_root(unit):
            rules = struct.pack("<257I", 1024, unit, *[1 << 31] * 255) + b"x\0"
            return {**files_of("xlm-roberta"), "sentencepiece.bpe.model": sentencepiece_model(rules)}

        self.server.delete(f"/v1/models/{self.add(with_root(1 << 10))}")
        self.check(with_root(256 << 10), "damaged")
