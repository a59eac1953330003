"""Graphs of layers: their shapes, their outputs, their summaries and their mistakes."""

import json
import math
import random
import re
import statistics

from harness import ROOT
from modelling import ModellingTest, codes, dense, example, flatten, graph, layer, npy

UNTRAINED = {"training": {"epochs": 0}}


def shaped(shape, *layers):
    """The layers, on an input of that shape, and a head."""
    return graph(dense(math.prod(shape)), layer("reshape", target_shape=shape), *layers, layer("flatten"), dense(1))


# A layer, the shape that it gets, the shape that it gives, and its parameters.
CASES = [
    (layer("conv1d", filters=4, kernel_size=3, dilation_rate=2), [9, 2], [5, 4], 28),
    (
        layer("conv2d", filters=4, kernel_size=[3, 2], strides=2, padding="same_lower", groups=2),
        [5, 4, 2],
        [3, 2, 4],
        28,
    ),
    (layer("conv2d", filters=1, kernel_size=3, padding=[[0, 1], [2, 0]], use_bias=False), [4, 4], [3, 4, 1], 9),
    (layer("conv3d", filters=2, kernel_size=2, activation="gelu"), [3, 3, 3, 1], [2, 2, 2, 2], 18),
    (layer("conv2d_transpose", filters=2, kernel_size=3, strides=2), [2, 2, 1], [5, 5, 2], 20),
    (layer("max_pooling1d", pool_size=3, padding="same"), [7, 2], [3, 2], 0),
    (layer("average_pooling2d", strides=1), [3, 4, 2], [2, 3, 2], 0),
    (layer("global_max_pooling2d"), [3, 4, 2], [2], 0),
    (layer("global_average_pooling1d"), [3, 4], [4], 0),
    (layer("simple_rnn", units=3, go_backwards=True), [4, 2], [3], 18),
    (layer("lstm", units=3, return_sequences=True), [4, 2], [4, 3], 72),
    (layer("bidirectional", layer=layer("gru", units=3)), [4, 2], [6], 126),
    (layer("time_distributed", layer=layer("conv1d", filters=2, kernel_size=2)), [3, 4, 1], [3, 3, 2], 6),
    (layer("batch_normalization"), [4, 2], [4, 2], 8),
    (layer("layer_normalization"), [4, 3], [4, 3], 6),
    (layer("normalization", mean=[1, 2], variance=4), [4, 2], [4, 2], 0),
    (layer("random_translation", height_factor=0.3), [4, 4, 1], [4, 4, 1], 0),
    (layer("dropout", rate=0.2), [6], [6], 0),
    (dense(3, "elu"), [4, 2], [4, 3], 9),
    (layer("activation", activation="softplus"), [6], [6], 0),
    (layer("flatten"), [3, 2], [6], 0),
    (layer("channels_last"), [2, 3, 4], [3, 4, 2], 0),
    (layer("reshape", target_shape=[-1, 3]), [3, 2], [2, 3], 0),
    (layer("max_pooling2d"), [4, 5, 2], [2, 2, 2], 0),
    (layer("average_pooling1d"), [5, 2], [2, 2], 0),
    (layer("global_max_pooling1d"), [3, 4], [4], 0),
    (layer("global_average_pooling2d"), [3, 4, 2], [2], 0),
    (layer("gru", units=3), [4, 2], [3], 63),
    (layer("random_flip", mode="vertical"), [2, 3, 1], [2, 3, 1], 0),
    (layer("window_normalization"), [4, 2], [4, 2], 0),
    (layer("window_denormalization", inputs=["dense_1", "reshape_1"]), [4, 2], [8], 0),
    (layer("add", inputs=["reshape_1"] * 2), [3, 2], [3, 2], 0),
    (layer("multiply", inputs=["reshape_1"] * 2), [3, 2], [3, 2], 0),
    (layer("concatenate", inputs=["reshape_1"] * 2, axis=1), [3, 2], [6, 2], 0),
    (layer("multi_head_attention", num_heads=2, key_dim=3, use_causal_mask=True), [4, 2], [4, 2], 68),
    (layer("position_embedding", sequence_length=5), [4, 2], [4, 2], 10),
    (layer("class_token"), [4, 2], [5, 2], 2),
    (layer("first_step"), [4, 2], [2], 0),
    (layer("layer_scale"), [4, 2], [4, 2], 2),
    (layer("unit_normalization"), [2, 4], [2, 4], 0),
    (layer("random_crop", height=4, width=2), [4, 3, 1], [4, 2, 1], 0),
    (layer("random_rotation", factor=0.02), [3, 3, 1], [3, 3, 1], 0),
]


class Layers(ModellingTest):
    def output(self, job, name, row):
        return self.predictions(job, [row], f"?layer={name}")[0]["output"]

    def test_each_layer_has_its_shape_and_passes_the_gradient_on(self):
        for config, given, expected, parameters in CASES:
            with self.subTest(**config):
                job = self.train(model=shaped(given, config), optimizer={"learning_rate": 0.02}, training={"epochs": 4})
                first, _, found, *_ = self.summary(job)["layers"]
                self.assertEqual((found["output_shape"], found["params"]), ([None, *expected], parameters))
                self.assertGreater(first["statistics"]["gradient_norm"], 0)
                losses = [epoch["train"]["loss"] for epoch in self.metrics(job)["epochs"]]
                self.assertLess(losses[-1], losses[0])

    def test_every_type_of_layer_has_a_case(self):
        """But for those that must come first, which have tests of their own."""
        registry = (ROOT / "engine/families/network/layers/registry.h").read_text()
        types = {name.lower() for name in re.findall(r"X\((\w+)_LAYER\)", registry)}
        self.assertEqual(types - {config["type"] for config, *_ in CASES}, {"input", "embedding"})

    def test_a_window_is_normalized_and_put_back(self):
        for origin, origin_of in [("mean", statistics.fmean), ("last", lambda steps: steps[-1])]:
            model = graph(
                dense(8),
                layer("reshape", name="window", target_shape=[4, 2]),
                layer("window_normalization", name="shape"),
                layer("flatten"),
                dense(6, name="ahead"),
                layer("window_denormalization", name="back", inputs=["ahead", "window"], origin=origin),
                dense(1),
            )
            job = self.train(model=model, dtype="float64", **UNTRAINED)
            window, shape, ahead, back = (
                flatten(self.output(job, name, self.rows[0])) for name in ("window", "shape", "ahead", "back")
            )
            for channel in range(2):
                steps, outputs = window[channel::2], slice(3 * channel, 3 * channel + 3)
                middle, deviation = statistics.fmean(steps), statistics.pstdev(steps)
                self.assert_close(shape[channel::2], [(step - middle) / deviation for step in steps], 1e-7)
                self.assert_close(back[outputs], [y * deviation + origin_of(steps) for y in ahead[outputs]], 1e-7)

    def test_masked_steps_count_for_nothing_wherever_they_are(self):
        dataset = self.upload_arrays(ids=npy((8, 4), [1, 2, 3, 0] * 8, "B"), open=npy((8,), [0, 1] * 4))
        words = layer("embedding", input_dim=4, output_dim=2, mask_zero=True, embeddings_initializer="he_normal")
        both_ways = layer("lstm", units=2, return_sequences=True)
        model = graph(
            layer("input", name="ids", columns=["ids"]),
            {**words, "name": "plain"},
            layer("reshape", inputs=["ids"], target_shape=[4, 1]),
            layer("flatten"),
            {**words, "name": "reshaped"},
            layer("add", inputs=["plain", "reshaped"]),
            layer("layer_normalization"),
            layer("time_distributed", layer=dense(3, bias_initializer="ones")),
            *(layer("bidirectional", layer=both_ways, merge_mode=mode) for mode in ("concat", "sum", "mul", "ave")),
            layer("global_average_pooling1d", name="mean"),
            dense(1),
        )
        job = self.train(dataset=dataset, features=None, model=model, dtype="float64", **UNTRAINED)
        first, *same, swapped = (
            self.output(job, "mean", {"ids": ids}) for ids in ([1, 2, 0, 0], [0, 0, 1, 2], [1, 0, 0, 2], [2, 1, 0, 0])
        )
        self.assert_close(same, [first] * 2, 1e-15)
        self.assertGreater(math.dist(first, swapped), 1e-9)

    def test_a_transformer_learns_the_order_of_ids_whatever_their_padding(self):
        generator = random.Random(0)
        rows = [generator.sample([1, 2, 3, 4, 5], 5)[: generator.randint(2, 5)] for _ in range(400)]
        rows = [
            {"ids": ids + [0] * (6 - len(ids)), "is_rising": ids.index(min(ids)) < ids.index(max(ids))} for ids in rows
        ]
        spec = {**example("transformer"), "dataset": self.server.upload(json.dumps(rows).encode())["id"]}
        job = self.server.train(spec)
        self.assertGreater(job["result"]["validation"]["accuracy"], 0.9)
        steps = self.output(job, "normed", {"ids": [2, 5, 1, 0, 0, 0]})
        means = [statistics.fmean(channel) for channel in zip(*steps[:3])]
        self.assert_close(self.output(job, "mean", {"ids": [2, 5, 1, 0, 0, 0]}), means, 1e-5)
        self.assert_repeats(job)

    def test_attention_takes_up_to_three_sequences(self):
        def submit(*inputs):
            other = layer("reshape", name="other", inputs=["dense_1"], target_shape=[2, 4])
            attention = layer("multi_head_attention", num_heads=1, key_dim=2, inputs=inputs)
            spec = self.spec(model=shaped([4, 2], other, attention), **UNTRAINED)
            return self.server.request("POST", "/v1/jobs", spec)

        self.assertEqual(submit("reshape_1", "other").status, 202)
        self.assert_problem(submit("reshape_1", "other", "reshape_1"), 422, mentions=["a key for each value"])
        self.assert_problem(submit("reshape_1", "other", "dense_1"), 422, mentions=["takes [steps, features]"])
        self.assert_problem(submit("reshape_1", *["other"] * 3), 422, mentions=["at most 3 inputs"])

    def test_a_crop_is_the_middle_after_training(self):
        job = self.train(model=shaped([4, 5], layer("random_crop", name="part", height=2, width=3)), **UNTRAINED)
        whole = self.output(job, "reshape_1", self.rows[0])
        self.assertEqual(self.output(job, "part", self.rows[0]), [row[1:4] for row in whole[1:3]])

    def test_a_layers_output_needs_only_its_own_columns(self):
        model = graph(
            layer("input", name="left", columns=["a"]),
            layer("input", name="right", columns=["b"]),
            dense(2, "relu", name="encoder", inputs=["left"]),
            {"reuse": "encoder", "name": "again", "inputs": ["right"]},
            layer("concatenate", inputs=["encoder", "again"]),
            dense(1),
        )
        start = {"variables": {"encoder/kernel": [[2, -1]], "encoder/bias": [0.5, 0]}}
        job = self.train(model=model, features=None, init=start, preprocessing={"scale": "none"}, **UNTRAINED)
        reply = self.server.predict(job["id"], [{"b": -3}], "?layer=again")
        self.assertEqual((reply["predictions"], reply["warnings"]), ([{"output": [0, 3]}], []))
        self.assertEqual(self.output(job, "concatenate_1", {"a": 1, "b": -3}), [2.5, 0, 0, 3])
        self.assertEqual(self.summary(job)["total_params"], 4 + 5)
        response = self.server.request("POST", f"/v1/models/{job['id']}/predict?layer=encodr", {"rows": [{"a": 1}]})
        self.assert_problem(response, 422, "unknown_layer", "encoder")
        self.assertIn("encoder", self.assert_refused("/frozen/0", model=model, features=None, frozen=["again"]))

    def test_a_final_link_is_applied_once(self):
        for target, units, link in [("open", 1, "sigmoid"), ("open", 2, "softmax"), ("size", 3, "softmax")]:
            bare, linked = (
                self.train(target=target, model=graph(dense(units, last)), training={"epochs": 1})
                for last in ("linear", link)
            )
            self.assertEqual((self.predictions(linked), codes(linked)), (self.predictions(bare), codes(bare)))

    def test_another_final_activation_is_a_warning(self):
        self.assertEqual(codes(self.validate(model=graph(dense(1, "tanh")))), ["squashed_logits"])
        self.assertEqual(codes(self.validate(target="sales", model=graph(dense(1, "relu")))), ["squashed_output"])
        self.assertEqual(
            codes(self.validate(target="sales", model=graph(dense(1, "relu")), preprocessing={"scale": "none"})), []
        )

    def test_only_ids_are_left_unscaled(self):
        generator = random.Random(3)
        dataset = self.upload_arrays(
            picture=npy((40, 4), [generator.randrange(256) for _ in range(160)], "B"),
            user=npy((40,), [generator.randrange(9) for _ in range(40)], "B"),
            open=npy((40,), [0, 1] * 20),
        )

        def model(ids):
            return graph(
                layer("input", name="pixels", columns=["picture"]),
                layer("input", name="ids", columns=["user"]),
                layer("embedding", input_dim=ids, output_dim=2),
                layer("flatten", name="vector"),
                layer("concatenate", inputs=["pixels", "vector"]),
                dense(1),
            )

        job = self.train(dataset=dataset, features=None, model=model(9), **UNTRAINED)
        self.assertEqual(job["spec"]["preprocessing"]["columns"]["picture"]["divisor"], 255)
        self.assertEqual(self.output(job, "vector", {"user": 7}), self.variables(job)["embedding_1/embeddings"][7])
        self.assertIn(
            "input_dim", self.assert_refused("/model/layers/2", dataset=dataset, features=None, model=model(5))
        )

    def test_normalization_of_very_many_channels(self):
        model = graph(dense(5000, name="wide"), layer("normalization", name="after", mean=1, variance=4), dense(1))
        job = self.train(model=model, training={"epochs": 1})
        wide, after = (self.output(job, name, self.rows[0]) for name in ("wide", "after"))
        self.assert_close(after, [(value - 1) / 2 for value in flatten(wide)], 1e-6)

    def test_the_summary_as_text(self):
        job = self.train(
            name="small", model=graph(dense(8), layer("batch_normalization", name="norm"), dense(1)), **UNTRAINED
        )
        lines = self.server.request("GET", f"/v1/jobs/{job['id']}/summary?format=text").text.splitlines()
        self.assertIn(f"{'norm (BatchNormalization)':29}{'(None, 8)':26}{'32':10}", lines)
        self.assertIn("Non-trainable params: 16", lines)

    def test_the_summary_of_a_graph_as_text(self):
        model = graph(
            layer("input", name="x"),
            layer("activation", name="bend", activation="tanh"),
            dense(1, name="one"),
            {"reuse": "bend", "name": "again"},
            layer("add", name="sum", inputs=["one", "again"]),
        )
        path = f"/v1/jobs/{self.train(model=model, **UNTRAINED)['id']}/summary?format=text"
        lines = self.server.request("GET", path).text.splitlines()
        first = lines.index(f"{'bend (Activation)':32}{'multiple':21}{'0':12}{'x[0][0]':33}")
        self.assertEqual(lines[first + 1], f"{'':65}{'one[0][0]':33}")
        self.assertIn("sum (Add) (Non 0  one[0", self.server.request("GET", path + "&positions=10,15,18,23").text)
        for wrong in [
            "line_length=9",
            "line_length=wide",
            "positions=.5,1",
            "positions=4,3,2,1",
            "positions=nan,2,3,4",
        ]:
            response = self.server.request("GET", f"{path}&{wrong}")
            self.assert_problem(response, 422, "invalid_parameter", wrong.split("=")[0])


class Graphs(ModellingTest):
    def test_mistakes_point_at_their_layer(self):
        wrapped = layer("bidirectional", layer=layer("lstm", units=2, inputs=["dense_1"]))
        for pointer, words, model in [
            ("0", "cycle", graph(dense(2, name="a", inputs=["b"]), dense(2, name="b"), dense(1))),
            ("1/inputs/0", 'did you mean "first"', graph(dense(2, name="first"), dense(1, inputs=["frist"]))),
            ("1", "leads nowhere", graph(dense(2, name="a"), dense(2), dense(1, inputs=["a"]))),
            ("1/name", "already named", graph(dense(2, name="a"), dense(1, name="a"))),
            (
                "2",
                "[2] and [3]",
                graph(dense(2, name="a"), dense(3, name="b"), layer("add", inputs=["a", "b"]), dense(1)),
            ),
            ("2", "[3, 3, 1]", shaped([3, 3], layer("conv2d", filters=1, kernel_size=4))),
            ("2", "[6] into [4, -1]", shaped([6], layer("reshape", target_shape=[4, -1]))),
            ("1", "[6, 2]", graph(dense(2, name="a"), {"reuse": "a"}, dense(1))),
            ("0", "gives [5], but this binary task needs [1]", graph(dense(5))),
            ("0/name", 'cannot hold "/"', graph(dense(1, name="a/b"))),
            ("0/columns/0", 'did you mean "town"', graph(layer("input", columns=["twon", "a"]), dense(1))),
            ("0", 'needs "inputs"', graph(dense(2), layer("input"), dense(1))),
            ("0/reuse", "listed earlier", graph({"reuse": "a"}, dense(1, name="a"))),
            ("1/inputs", "two or more", graph(dense(2), layer("add"), dense(1))),
            ("0", "always 1", graph(dense(1, "softmax"))),
            ("2/layer/inputs", "would do nothing", shaped([3, 2], wrapped)),
        ]:
            with self.subTest(words):
                self.assertIn(words, self.assert_refused(f"/model/layers/{pointer}", model=model))

    def test_a_layer_says_why_it_does_not_suit_its_input(self):
        convolution = layer("conv1d", filters=4, kernel_size=2)
        for config, shape, reason in [
            ({**convolution, "groups": 2}, [5, 3], "[5, 3] and its 4 filters into 2 equal groups"),
            ({**convolution, "strides": [1, 2]}, [5, 3], "has 1 axis, but its strides lists 2"),
            (layer("max_pooling2d", padding=[[0, 1]]), [5, 3, 1], "has 2 axes, but its padding lists 1"),
            (layer("max_pooling1d", padding=[[2, 0]]), [5, 3], "a window would hold nothing else"),
            (layer("channels_last"), [33, 2], "up to 32 channels"),
            (layer("embedding", input_dim=4, output_dim=2), [5], "takes ids straight from an input"),
            (layer("gru", units=2, use_bias=False, bias_regularizer={"l2": 1}), [5, 3], "bias_regularizer would do"),
            (dense(2, use_bias=False, bias_initializer="ones"), [5], "bias_initializer would do nothing"),
            (dense(2, bias_initializer="orthogonal"), [5], "dense_2/bias as orthogonal, since its shape is [2]"),
            ({**convolution, "kernel_initializer": "identity"}, [5, 3], "identity, since its shape is [2, 3, 4]"),
            (layer("concatenate", inputs=["reshape_1"] * 2, axis=0), [5, 3], "has no axis 0"),
            (layer("concatenate", inputs=["reshape_1", "dense_1"]), [5, 3], "gets [5, 3] and [15]"),
            (layer("normalization", mean=[1, 2], variance=1), [5, 3], "its mean has the shape [2]"),
            (layer("window_normalization"), [2, 257], "up to [1048576, 256], but gets [2, 257]"),
            (layer("window_normalization"), [1 << 24], "but gets [16777216, 1]"),
            (layer("window_denormalization", inputs=["reshape_1"] * 2), [5, 3], "a vector with as many numbers"),
        ]:
            with self.subTest(reason):
                self.assertIn(reason, self.assert_refused("/model/layers/2", model=shaped(shape, config)))

    def test_a_graph_that_would_fill_the_servers_memory_is_refused(self):
        for pointer, reason, shape, config in [
            ("/model/layers/80", "100000 operations", [2, 256], layer("window_normalization")),
            ("/model/layers/514", "4194304 constants", [4096], layer("normalization", mean=0, variance=1)),
        ]:
            self.assertIn(reason, self.assert_refused(pointer, model=shaped(shape, *[config] * 600)))

    def test_a_feature_that_no_input_reads_is_a_warning(self):
        reply = self.validate(model=graph(layer("input", columns=["a", "noise", "town"]), dense(1)))
        self.assertEqual(codes(reply), ["unread_feature"])
        self.assertIn('"b"', reply["warnings"][0]["detail"])

    def test_a_penalty_needs_a_weight_that_trains(self):
        changes = {"model": graph(dense(1)), "frozen": ["dense_1/kernel"], "regularization": {"l2": 1}}
        self.assertIn("no kernel or embedding", self.assert_refused("/regularization", **changes))

    def test_a_long_chain(self):
        summary = self.validate(model=graph(*[dense(2)] * 1999, dense(1)))["summary"]
        self.assertEqual((len(summary["layers"]), summary["total_params"]), (2000, 14 + 1998 * 6 + 3))

    def test_a_ladder_of_residual_blocks(self):
        """It has 2^200 paths, so a walk that came back to a node would never end."""
        layers = [dense(4, name="sum_0")]
        for block in range(200):
            layers += [
                dense(4, "tanh", name=f"branch_{block}", kernel_initializer="zeros"),
                layer("add", name=f"sum_{block + 1}", inputs=[f"sum_{block}", f"branch_{block}"]),
            ]
        job = self.train(model=graph(*layers, dense(1)), optimizer="adam", training={"epochs": 3})
        losses = [epoch["train"]["loss"] for epoch in self.metrics(job)["epochs"]]
        self.assertLess(losses[-1], losses[0])

    def test_sizes_beyond_reason_are_refused(self):
        most = 1 << 24
        huge_window = layer("conv2d_transpose", filters=most, kernel_size=4096, strides=4096, dilation_rate=4096)
        many = layer("concatenate", inputs=["dense_1"] * 1000)
        for pointer, model in [
            ("/model/layers/0/units", graph(dense(2**62))),
            ("/model/layers", graph(*[dense(1)] * 5001)),
            ("/model/layers", graph(dense(1), *[many] * 21)),
            ("/model", graph(dense(most), dense(most), dense(1))),
            ("/model", graph(dense(most), *[layer("normalization", mean=0, variance=1)] * 2000, dense(most), dense(1))),
            ("/model", shaped([2, 2], layer("lstm", units=most))),
            ("/model/layers/1", graph(dense(most), many, dense(1))),
            ("/model/layers/2", shaped([2, 2], huge_window)),
            ("/model/layers/2", shaped([4], layer("reshape", target_shape=[1 << 30] * 4))),
        ]:
            with self.subTest(pointer):
                self.assert_refused(pointer, model=model)
