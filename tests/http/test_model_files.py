"""Uploads of safetensors files that are damaged, or that lie."""

import json
import struct

from harness import ServiceTest, moons, small_job
from tensor_files import decode, encode, entry, join, with_checksum

EIGHT = bytes(8)
BROKEN = {
    "too short": b"\x02\0\0",
    "header runs past": struct.pack("<Q", 2**40) + b"{}",
    "not a JSON object": join(b'{"a": {}, "a": {}}'),
    "dtype": join({"a": entry("C64", [1], 0, 8)}, EIGHT),
    "no shape": join({"a": entry("F32", [-2], 0, 8)}, EIGHT),
    "does not match its bytes": join({"a": entry("F32", [2**32, 2**32], 0, 0)}),
    "data_offsets": join({"a": entry("F32", [2], 8, 0)}, EIGHT),
    "runs past the end": join({"a": entry("F32", [4], 0, 16)}, EIGHT),
    "overlaps": join({"a": entry("F32", [2], 0, 8), "b": entry("F32", [1], 4, 8)}, EIGHT),
    "gap": join({"a": entry("F32", [1], 4, 8)}, EIGHT),
    "left over": join({"a": entry("F32", [1], 0, 4)}, EIGHT),
    "not a text": join({"__metadata__": {"epoch": 3}}),
}


class ModelFiles(ServiceTest):
    def upload(self, content):
        return self.server.request("POST", "/v1/models", content)

    def own_model(self):
        job = self.server.train(small_job(self.server.upload(moons())["id"], epochs=0))
        return decode(self.server.request("GET", f"/v1/models/{job['id']}/model.safetensors").body)

    def test_a_broken_file_is_refused_with_its_cause(self):
        for cause, content in BROKEN.items():
            with self.subTest(cause):
                self.assert_problem(self.upload(content), 422, "invalid_safetensors", cause)

    def test_tensors_must_be_those_of_the_layers(self):
        tensors, metadata = self.own_model()
        self.assertTrue(self.upload(with_checksum(tensors, metadata)).json["can_predict"])
        dtype, shape, content = tensors["dense_1/kernel"]
        for lie in [
            {**tensors, "dense_1/kernel": (dtype, shape[::-1], content)},
            {**tensors, "dense_1/kernel": ("I32", shape, content)},
            {**tensors, "extra": (dtype, shape, content)},
            {name.replace("dense_1", "dense_9"): tensor for name, tensor in tensors.items()},
        ]:
            self.assert_problem(self.upload(with_checksum(lie, metadata)), 422, "invalid_model")

    def test_the_record_must_make_sense(self):
        tensors, metadata = self.own_model()
        lies = [
            lambda record: record["model"]["layers"][0].update(units=1_000_000),
            lambda record: record["model"]["layers"][0].update(inputs=["dense_2"]),
            lambda record: record["encoders"][0].update(spread=0),
            lambda record: record["encoders"][0].update(encoding="magic"),
            lambda record: record["target"].update(classes=["only"]),
            lambda record: record["target"].update(spreads=[0]),
            lambda record: record.update(model="auto"),
            lambda record: record.update(members=0),
            lambda record: record.pop("model"),
        ]
        for index, lie in enumerate(lies):
            record = json.loads(metadata["traind"])
            lie(record)
            with self.subTest(index):
                self.assert_problem(
                    self.upload(with_checksum(tensors, {"traind": json.dumps(record)})), 422, "invalid_model"
                )
        self.assert_problem(self.upload(encode(tensors, {"traind": metadata["traind"]})), 422, mentions="checksum")

    def test_a_model_of_a_newer_release_says_so(self):
        tensors, metadata = self.own_model()
        for code, text in [
            ("newer_format", metadata["traind"].replace('"format":1', '"format":1000')),
            ("invalid_model", metadata["traind"].replace('"type":"dense"', '"type":"attention"')),
        ]:
            self.assert_problem(self.upload(with_checksum(tensors, {"traind": text})), 422, code, "newer")

    def test_bare_weights_cannot_be_converted(self):
        content = encode({"a/kernel": ("F32", [1, 2], EIGHT)})
        path = f"/v1/models/{self.upload(content).json['id']}"
        self.assertEqual(self.server.request("GET", f"{path}/model.safetensors").body, content)
        for download in ["model.safetensors?layout=torch", "model.onnx"]:
            self.assert_problem(self.server.request("GET", f"{path}/{download}"), 422, "weights_only")
