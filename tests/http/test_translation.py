"""Coming from another tool: what is taken over, and what one is told."""

import io
import json
import pickle
import struct
import zipfile

from harness import ServiceTest, moons, small_job
from kinds import png_of, reviews
from tensor_files import decode, encode

# The start of a file that torch.onnx.export wrote: IR version 8, and the producer's name.
ONNX_START = b"\x08\x08\x12\x07pytorch\x1a\x052.1.0"


class Messages(ServiceTest):
    def setUp(self):
        self.job = small_job(self.server.upload(moons())["id"], epochs=0)

    def mistake(self, pointer, **changes):
        response = self.server.request("POST", "/v1/jobs/validate", {**self.job, **changes})
        return self.assert_mistakes(response, pointer)[pointer]

    def layer_mistake(self, kind):
        return self.mistake("/model/layers/0/type", model={"type": "network", "layers": [{"type": kind}]})

    def test_a_close_name_is_offered(self):
        self.assertIn('did you mean "validation"?', self.mistake("/valdiaton", valdiaton={}))
        for typed, meant in [("MaxPooling2D", "max_pooling2d"), ("BatchNorm", "batch_normalization")]:
            self.assertIn(f'did you mean "{meant}"?', self.layer_mistake(typed))

    def test_a_far_name_gets_all_the_choices(self):
        for detail, choice in [
            (self.mistake("/vibration", vibration={}), "validation"),
            (self.layer_mistake("up_sampling2d"), "max_pooling2d"),
            (self.mistake("/init/variables/elephant", init={"variables": {"elephant": [1]}}), "/kernel"),
        ]:
            self.assertRegex(detail, f"choose from .*{choice}")
            self.assertNotRegex(detail, "did you mean|and more")

    def test_a_trained_model_lists_its_layers_and_variables(self):
        model = f"/v1/models/{self.server.train(self.job)['id']}"
        response = self.server.request("POST", f"{model}/predict?layer=elephant", {"rows": moons(1)})
        self.assert_problem(response, 422, "unknown_layer", "choose from ")
        self.assert_problem(self.server.request("GET", f"{model}/variables/elephant"), 404, mentions="choose from ")

    def test_another_format_of_model_is_named(self):
        exported = self.server.request("GET", f"/v1/models/{self.server.train(self.job)['id']}/model.onnx").body
        for name, content in [
            ("an ONNX file", exported),
            ("an ONNX file", ONNX_START),
            ("a Python pickle", pickle.dumps({"weight": [1.0] * 9})),
            ("an HDF5 file", b"\x89HDF\r\n\x1a\n" + bytes(40)),
            ("a Git LFS pointer", b"version https://git-lfs.github.com/spec/v1\n"),
            ("does not start with", b"x,y\n1,2\n3,4\n"),
        ]:
            self.assert_problem(self.server.request("POST", "/v1/models", content), 422, "invalid_safetensors", name)

    def test_a_text_model_is_not_sent_to_another_encoding(self):
        spec = {"dataset": self.server.upload(reviews(), "?types=review:text")["id"], "target": "mood"}
        model = self.server.train({**spec, "model": {"type": "linear"}, "training": {"epochs": 0}})["id"]
        response = self.server.request("GET", f"/v1/models/{model}/model.onnx")
        detail = self.assert_problem(response, 422, "not_in_onnx", "traind predict")["detail"]
        self.assertNotIn("preprocessing.columns", detail)


class ClassOrder(ServiceTest):
    NUMBERS = [str(number) for number in range(1, 13)]

    def folders(self, names, query=""):
        """Each picture is a row of pixels, in which only the one at its class's place is lit."""
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            for name in names:
                archive.writestr(f"{name}/a.png", png_of([[255 * (other == name) for other in names]]))
        return self.server.upload(content.getvalue(), query)["id"]

    def weights(self, names, outputs, metadata=None):
        """A module's state, in which each output looks at the pixel of its class."""
        weight = [9.0 if name == output else -9.0 for output in outputs for name in names]
        tensors = {"out.weight": ("F32", [len(outputs), len(names)], struct.pack(f"<{len(weight)}f", *weight))}
        return encode(tensors, metadata)

    def assert_right(self, dataset, weights, units, **init):
        layers = [{"type": "flatten"}, {"type": "dense", "name": "out", "units": units, "use_bias": False}]
        origin = weights if isinstance(weights, str) else self.server.post("/v1/models", weights)["id"]
        spec = {
            "dataset": dataset,
            "target": "label",
            "model": {"type": "network", "layers": layers},
            "validation": {"fraction": 0},
            "training": {"epochs": 0},
            "init": {"from": origin, "layout": "torch", **init},
        }
        model = self.server.train(spec)["id"]
        scores = self.server.post(f"/v1/models/{model}/evaluate", {"dataset": dataset})
        self.assertEqual(scores["metrics"]["accuracy"], 1)
        return model

    def test_numbered_folders_are_sorted_as_text_and_stay_so(self):
        dataset = self.folders(self.NUMBERS)
        model = self.assert_right(dataset, self.weights(self.NUMBERS, sorted(self.NUMBERS)), 12)
        download = self.server.request("GET", f"/v1/models/{model}/model.safetensors?layout=torch").body
        self.assertEqual(json.loads(decode(download)[1]["classes"]), sorted(self.NUMBERS))
        self.assert_right(dataset, download, 12)
        self.assert_right(dataset, model, 12, layout="keras", preprocessing="refit")

    def test_labels_that_are_numbers_are_sorted_by_value(self):
        dataset = self.folders(self.NUMBERS, "?types=label:number")
        self.assert_right(dataset, self.weights(self.NUMBERS, self.NUMBERS), 12)

    def test_a_file_may_list_its_classes(self):
        listed = self.NUMBERS[::-1]
        weights = self.weights(self.NUMBERS, listed, {"classes": json.dumps(listed)})
        self.assert_right(self.folders(self.NUMBERS), weights, 12)

    def test_a_lone_output_is_for_the_second_folder(self):
        for names in [["10", "9"], ["fraud", "not fraud"]]:
            self.assert_right(self.folders(names), self.weights(names, names[1:]), 1)


class Decay(ServiceTest):
    def notices(self, decay, rate=0.001):
        """Of a job of 400 steps."""
        spec = small_job(
            self.server.upload(moons())["id"],
            optimizer={"type": "adamw", "learning_rate": rate},
            regularization={"weight_decay": decay},
            validation={"fraction": 0},
            training={"epochs": 40, "batch_size": 20},
        )
        reply = self.server.post("/v1/jobs/validate", spec)
        self.assertEqual(reply["spec"]["regularization"]["weight_decay"]["scale"], decay.get("scale", "normalized"))
        return [warning["detail"] for warning in reply["warnings"] if warning["code"] == "decay_scale"]

    def test_a_decay_from_pytorch_is_told_the_setting_that_matches(self):
        (detail,) = self.notices({"l2": 0.05})
        self.assertRegex(detail, r'0\.05 acts 50 times as fast .* "scale": "learning_rate"')

    def test_the_job_keeps_the_notice(self):
        job = small_job(self.server.upload(moons())["id"], regularization={"weight_decay": {"l2": 0.05}})
        self.assertIn("decay_scale", [warning["code"] for warning in self.server.train(job)["warnings"]])

    def test_a_chosen_scale_or_one_that_agrees_needs_no_notice(self):
        for decay in [{"scale": "learning_rate"}, {"scale": "normalized"}, {"iterations": 100}]:
            self.assertEqual(self.notices({"l2": 0.05, **decay}), [])
        self.assertEqual(self.notices({"l2": 0.05}, rate=0.05), [])
