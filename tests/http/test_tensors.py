"""The auto model for pictures and for readings over time."""

import itertools
import json
import math
import random

from harness import SANITIZER
from kinds import SIDE, machines, picture_folders, png_of, shape_pixels
from modelling import ModellingTest, codes, dense, example, flatten, graph, layer, npy

SHORT = {"epochs": 1 if SANITIZER else 12}


class TensorTest(ModellingTest):
    def spec(self, **changes):
        return {"target": "label", **changes}

    def layer_types(self, dataset, **changes):
        return [each["type"] for each in self.validate(dataset=dataset, **changes)["spec"]["model"]["layers"]]

    def assert_learnt(self, job):
        self.assertGreater(job["result"]["validation"]["accuracy"], 0 if SANITIZER else 0.94)


class Pictures(TensorTest):
    def upload_shapes(self, *names):
        generator, count = random.Random(4), 100 * len(names)
        pixels = flatten([shape_pixels(names[row % len(names)], generator) for row in range(count)])
        labels = [row % len(names) for row in range(count)]
        return self.upload_arrays(image=npy((count, SIDE, SIDE), pixels, "B"), label=npy((count,), labels, "B"))

    def test_the_example_learns_from_folders_and_predicts_one_picture(self):
        generator, names = random.Random(5), ["bar", "pole", "ring"]
        dataset = self.upload(picture_folders(80, names, generator))
        job = self.train(**example("pictures"), dataset=dataset, training=SHORT)
        self.assert_learnt(job)
        for name in names:
            doubled = [[pixel for pixel in line for _ in "xx"] for line in shape_pixels(name, generator) for _ in "yy"]
            reply = self.server.post(f"/v1/models/{job['id']}/predict", png_of(doubled))
            self.assertEqual(reply["warnings"], [])
            self.assertIn(reply["predictions"][0]["label"], names if SANITIZER else [name])

    def test_pictures_are_mirrored_only_if_no_class_has_a_side(self):
        even, lopsided = self.upload_shapes("bar", "pole", "ring"), self.upload_shapes("bar", "pole", "flag")
        start = ["random_flip", "random_translation", "conv2d", "batch_normalization"]
        self.assertEqual(self.layer_types(even)[:4], start)
        self.assertEqual(self.layer_types(lopsided)[:3], start[1:])
        self.assertEqual(self.layer_types(even, task="regression")[:2], start[2:])

    def test_a_few_whole_numbers_beside_pictures_are_classes(self):
        resolved = self.validate(dataset=self.upload_shapes("bar", "pole", "ring"))
        self.assertEqual((resolved["spec"]["task"], codes(resolved)), ("multiclass", ["taken_as_classes"]))
        chosen = self.validate(**{key: resolved["spec"][key] for key in ("dataset", "model")})
        self.assertEqual((chosen["spec"]["task"], codes(chosen)), ("multiclass", []))

    def test_pictures_that_are_no_feature_say_nothing_of_the_task(self):
        numbers = {"y": npy((30,), [0, 1, 2] * 10), "x": npy((30,), [0.5, 2] * 15)}
        dataset = self.upload_arrays(image=npy((30, 8, 8), [0] * 30 * 64, "B"), **numbers)
        for changes in [{"ignore": ["image"]}, {"features": ["x"]}]:
            self.assertEqual(self.validate(dataset=dataset, target="y", **changes)["spec"]["task"], "regression")


class Readings(TensorTest):
    def test_the_example_needs_both_the_readings_and_another_column(self):
        rows = machines()
        job = self.train(**example("readings"), dataset=self.upload(json.dumps(rows).encode()), training=SHORT)
        self.assert_learnt(job)
        self.assertEqual([each["columns"] for each in self.summary(job)["inputs"]], [["vibration"], ["load"]])
        self.assertCountEqual([each["column"] for each in job["result"]["importance"]], ["vibration", "load"])
        self.assert_repeats(job)

    def test_the_shape_and_the_order_of_the_elements_choose_the_network(self):
        generator = random.Random(6)

        def convolutions(*shape, is_smooth=False):
            values, size = [0], 20
            for side in shape:
                size *= side
            for _ in range(size - 1):
                values.append(generator.gauss(0.9 * values[-1] * is_smooth, 1))
            dataset = self.upload_arrays(x=npy((20, *shape), values), label=npy((20,), [0, 1] * 10))
            return {kind for kind in self.layer_types(dataset, training=SHORT) if kind.startswith("conv")}

        self.assertEqual(convolutions(64), set())
        self.assertEqual(convolutions(64, is_smooth=True), {"conv1d"})
        self.assertEqual(convolutions(3, 4), set())
        self.assertEqual(convolutions(301, 3), {"conv1d"})
        self.assertEqual(convolutions(9, 9), {"conv2d"})
        self.assertEqual(convolutions(8, 333, 3), {"conv2d"})
        self.assertEqual(convolutions(1, 9, 9), {"conv2d"})
        self.assertEqual(convolutions(3, 64), set())


class ChannelsFirst(TensorTest):
    def test_they_train_the_model_that_channels_last_do(self):
        generator = random.Random(7)
        for extent in [(40,), (8, 9)]:
            size = math.prod(extent)
            walks = [itertools.accumulate(generator.gauss(i % 3, 1) for _ in range(size)) for i in range(20 * 3)]
            rows = [[list(walk) for walk in walks[i : i + 3]] for i in range(0, len(walks), 3)]
            first = npy((20, 3, *extent), flatten(rows))
            last = npy((20, *extent, 3), [cell for row in rows for cells in zip(*row) for cell in cells])
            datasets = [self.upload_arrays(x=x, label=npy((20,), [0, 1] * 10)) for x in (first, last)]
            moved, plain = (self.train(dataset=dataset, training={"epochs": 1}) for dataset in datasets)
            self.assertEqual(moved["spec"]["model"]["layers"][0]["type"], "channels_last")
            self.assert_close(moved["result"]["validation"]["loss"], plain["result"]["validation"]["loss"], 1e-5)


class AmongOtherColumns(TensorTest):
    def test_a_sparse_tensor_reads_as_the_dense_one_does(self):
        rows = [{1 + i % 3: 1 + i % 2, 1200: i % 2} for i in range(30)]
        lines = [
            f"{i % 2} " + " ".join(f"{index}:{value}" for index, value in row.items()) for i, row in enumerate(rows)
        ]
        sparse = self.upload("\n".join(lines).encode())
        values = [row.get(index, 0) for row in rows for index in range(1, 1201)]
        full = self.upload_arrays(features=npy((30, 1200), values), label=npy((30,), [0, 1] * 15))
        spec = {"model": "linear", "regularization": {"l2": 0.1}}
        found = [
            [row["probabilities"]["1"] for row in self.server.post(path, {"dataset": asked})["predictions"]]
            for path in [f"/v1/models/{self.train(dataset=each, **spec)['id']}/predict" for each in (sparse, full)]
            for asked in (sparse, full)
        ]
        self.assertEqual([round(share) for share in found[0]], [0, 1] * 15)
        self.assert_close(found[1:], [found[0]] * 3, 1e-6)

    def test_a_dense_one_is_laid_beside_the_numbers(self):
        arrays = {"x": npy((2,), [7, 8]), "label": npy((2,), [0, 1])}
        dataset = self.upload_arrays(t=npy((2, 1, 2), [1, 2, math.nan, 4]), **arrays)
        model, unscaled = graph(layer("flatten", name="flat"), dense(1)), {"scale": "none"}
        job = self.train(dataset=dataset, model=model, preprocessing=unscaled, training={"epochs": 0})
        path = f"/v1/models/{job['id']}/predict?layer=flat"
        found = self.server.post(path, {"dataset": dataset})["predictions"]
        self.assertEqual([row["output"] for row in found], [[1, 2, 7], [0, 4, 8]])
        wider = self.upload_arrays(t=npy((2, 1, 3), [0] * 6), **arrays)
        self.assert_problem(self.server.request("POST", path, {"dataset": wider}), 422, mentions="[1, 2]")
