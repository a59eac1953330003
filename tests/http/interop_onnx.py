"""ONNX files pass the full checker, and give our own predictions in onnxruntime."""

import json
import math

import numpy
import onnx
import onnxruntime
from numpy.testing import assert_allclose

from harness import network, to_csv
from kinds import machines, sales
from networks import FLATTEN, OUT, ROWS, NetworkTest, layer, normal, rows_of
from tabular import deliveries

ACTIVATIONS = ["relu", "leaky_relu", "elu", "gelu", "silu", "tanh", "sigmoid", "softplus", "softmax"]
PADDINGS = ["valid", "same_upper", "same_lower"]
CELLS = ["simple_rnn", "lstm", "gru"]


def branches(layers):
    """Each layer reads the column x, and the output reads them all, so that one model tries many."""
    graph = [layer("input", "x")]
    for index, branch in enumerate(layers):
        head, *rest = branch if isinstance(branch, list) else [branch]
        graph += [{**head, "inputs": ["x"]}, *rest, layer("flatten", f"branch_{index}")]
    return [*graph, layer("concatenate", inputs=[f"branch_{index}" for index in range(len(layers))]), OUT]


def numbers_of(prediction):
    if "probabilities" in prediction:
        return list(prediction["probabilities"].values())
    return prediction.get("values") or [prediction["value"]]


def feed_for(port, rows):
    if port.type == "tensor(string)":
        return numpy.array([[row[port.name] or ""] for row in rows], object)
    cells = [row[port.name] for row in rows]
    if any(isinstance(cell, str) and ":" in cell for cell in cells):
        times = numpy.array(cells, "datetime64[s]")
        cells = numpy.where(numpy.isnat(times), numpy.nan, times.astype("int64"))
    return numpy.array(cells, "float64" if port.type == "tensor(double)" else "float32").reshape(-1, *port.shape[1:])


def input_types(model):
    names = {onnx.TensorProto.FLOAT: "float32", onnx.TensorProto.DOUBLE: "float64", onnx.TensorProto.STRING: "string"}
    return {port.name: names[port.type.tensor_type.elem_type] for port in model.graph.input}


class OnnxTest(NetworkTest):
    def compare(self, model, rows, body=None):
        """Returns the parsed file. /predict gets `body`, if there is one, in place of the rows."""
        content = self.download(model, "model.onnx")
        onnx.checker.check_model(content, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(content, options)
        reply = self.server.post(f"/v1/models/{model}/predict", body or {"rows": rows})
        want = [numbers_of(prediction) for prediction in reply["predictions"]]
        for count in [len(rows), 1]:
            got = session.run(None, {port.name: feed_for(port, rows[:count]) for port in session.get_inputs()})[0]
            assert_allclose(got, want[:count], rtol=1e-4, atol=1e-9)
        return onnx.load_from_string(content)


class Layers(OnnxTest):
    def check(self, layers, x, **changes):
        return self.compare(self.randomised(self.spec(layers, {"x": x}, **changes)), rows_of({"x": x}))

    def test_activations_and_norms(self):
        layers = [layer("dense", units=3, activation=name, use_bias=name != "elu") for name in ACTIVATIONS]
        layers += [layer("activation", activation="softmax"), layer("dropout", rate=0.5)]
        layers += [layer("batch_normalization"), layer("layer_normalization", epsilon=0.1)]
        layers += [
            layer("normalization", mean=[1, 2, 3], variance=4),
            layer("random_flip"),
            layer("random_translation"),
        ]
        for dtype in ["float32", "float64"]:
            self.check(branches(layers), normal(ROWS, 2, 3), dtype=dtype)

    def test_convolutions(self):
        for shape in [(9, 4), (7, 6, 4), (5, 6, 5, 4)]:
            axes = len(shape) - 1
            steps = [{"strides": 2, "groups": 2}, {"dilation_rate": 2, "use_bias": False}, {"strides": 4}]
            layers = [
                layer(f"conv{axes}d", filters=2, kernel_size=[2, 3, 2][:axes], padding=padding, **fields)
                for padding in [*PADDINGS, [[3, 0], [0, 1], [1, 2]][:axes]]
                for fields in steps
            ]
            with self.subTest(shape):
                self.check(branches(layers), normal(ROWS, *shape))

    def test_transposed_convolutions(self):
        layers = [
            layer("conv2d_transpose", filters=2, kernel_size=[2, 3], padding=padding, **fields)
            for padding in [*PADDINGS, [[1, 0], [0, 2]], [[0, 1], [2, 1]]]
            for fields in [{}, {"strides": [3, 2]}, {"strides": 4}, {"strides": 2, "dilation_rate": 2}]
        ]
        self.check(branches(layers), normal(ROWS, 3, 4, 3), dtype="float64")

    def test_pooling(self):
        for shape in [(7, 2), (7, 6, 2), (7, 6)]:
            axes = 1 if shape == (7, 2) else 2
            kinds = [f"max_pooling{axes}d", f"average_pooling{axes}d"]
            layers = [layer(f"global_{kind}") for kind in kinds] + [
                layer(kind, pool_size=[4, 3][:axes], strides=2, padding=padding)
                for kind in kinds
                for padding in [*PADDINGS, [[3, 2], [0, 2]][:axes]]
            ]
            with self.subTest(shape):
                self.check(branches(layers), normal(ROWS, *shape) - 1)

    def recurrent_layers(self, cell):
        plain = [
            layer(cell, units=2, return_sequences=sequences, go_backwards=backwards, use_bias=sequences or backwards)
            for sequences in [False, True]
            for backwards in [False, True]
        ]
        modes = ["concat", "sum", "mul", "ave"]
        return plain + [layer("bidirectional", layer=inner, merge_mode=mode) for inner, mode in zip(plain, modes)]

    def test_recurrent_layers(self):
        self.check(branches([it for cell in CELLS for it in self.recurrent_layers(cell)]), normal(ROWS, 5, 3))

    def test_masks_skip_any_step(self):
        ids = numpy.random.default_rng(0).integers(0, 4, (ROWS, 40))
        ids[0], ids[1, :30], ids[2, 5:] = 0, 0, 0
        words = layer("embedding", input_dim=4, output_dim=3, mask_zero=True)
        stacked = [layer("gru", units=2, return_sequences=True), layer("lstm", units=2)]
        for readers in [*map(self.recurrent_layers, CELLS), [layer("global_average_pooling1d"), stacked]]:
            self.check(branches([[words, *(it if isinstance(it, list) else [it])] for it in readers]), ids)

    def test_transformer_layers(self):
        attentions = [
            layer("multi_head_attention", num_heads=2, key_dim=3, use_causal_mask=is_causal, use_bias=is_causal)
            for is_causal in [False, True]
        ]
        layers = [layer(kind) for kind in ["class_token", "first_step", "layer_scale", "unit_normalization"]]
        layers += [layer("position_embedding", sequence_length=7), layer("random_crop", height=2, width=3)]
        self.check(branches([*layers, *attentions, layer("random_rotation", factor=0.2)]), normal(ROWS, 5, 4))
        ids = numpy.random.default_rng(0).integers(0, 4, (ROWS, 9))
        ids[0], ids[1, :3], ids[2, 5:] = 0, 0, 0
        words = layer("embedding", input_dim=4, output_dim=3, mask_zero=True)
        self.check(branches([[words, it, layer("global_average_pooling1d")] for it in attentions]), ids)

    def test_ids_outside_the_table_give_zeros(self):
        layers = [layer("embedding", input_dim=3, output_dim=2), FLATTEN, OUT]
        model = self.randomised(self.spec(layers, {"x": numpy.arange(ROWS * 3).reshape(ROWS, 3) % 3}))
        self.compare(model, [{"x": [-1, 3, 1e9]}, {"x": [2, 1.5, 0]}])

    def test_time_distributed(self):
        inner = [
            layer("conv1d", filters=2, kernel_size=2),
            layer("gru", units=2),
            layer("global_max_pooling1d"),
            layer("batch_normalization"),
            layer("reshape", target_shape=[2, -1]),
        ]
        self.check(branches([layer("time_distributed", layer=it) for it in inner]), normal(ROWS, 3, 4, 2))

    def test_merges_and_a_shared_layer(self):
        layers = [
            layer("input", "x"),
            layer("dense", "shared", units=3),
            {"reuse": "shared", "name": "twice"},
            layer("global_average_pooling1d", "mean"),
            layer("dense", "gate", units=1, inputs=["x"]),
            layer("multiply", "gated", inputs=["shared", "gate"]),
            layer("add", "sum", inputs=["gated", "mean", "x"]),
            layer("concatenate", inputs=["sum", "twice"], axis=1),
            FLATTEN,
            {**OUT, "activation": "softmax"},
        ]
        names = [tensor.name for tensor in self.check(layers, normal(ROWS, 4, 3)).graph.initializer]
        self.assertEqual([name for name in names if name.startswith("shared/kernel")], ["shared/kernel"])


def shops(count=60):
    """Every kind of column and of target. One column has the name that the output would like."""
    noise = normal(count, 3).tolist()
    return [
        {
            "value": None if index % 7 == 0 else round(a, 3),
            "serial": 16_000_000 + index * 7 % 11,
            "town": [None, "Århus", "Oslo", "Bergen"][index % 4],
            "zip": [1010, 2020.5, 3030][index % 3],
            "open": "yes" if a + b > 0 else "no",
            "size": ["large", "medium", "small"][(a > 0) + (c > 0)],
            "sales": round(1000 + 50 * a, 2),
            "costs": round(5 + c, 2),
            "visits": round(math.exp(a)),
            "days": 1 + index % 5,
        }
        for index, (a, b, c) in enumerate(noise)
    ]


class TableTest(OnnxTest):
    def train(self, rows, **fields):
        spec = {"dataset": self.server.upload(rows)["id"], "model": {"type": "linear"}, "training": {"epochs": 3}}
        return self.server.train({**spec, **fields})["id"]

    def refusal(self, model):
        return self.assert_problem(self.server.request("GET", f"/v1/models/{model}/model.onnx"), 422, "not_in_onnx")[
            "detail"
        ]


class Tables(TableTest):
    def check(self, **fields):
        encodings = {"columns": {"zip": {"encoding": "one_hot"}}}
        model = self.train(shops(), features=["value", "town", "serial", "zip"], preprocessing=encodings, **fields)
        rows = shops(12)
        rows[1].update(town="Atlantis", zip=4040, days=None)
        rows[2].update(zip=None)
        return self.compare(model, rows)

    def test_every_link(self):
        for fields in [
            {"target": "open"},
            {"target": "open", "positive_class": "no"},
            {"target": "open", "positive_class": "no", "model": network(4, 2)},
            {"target": "size", "model": {"type": "linear", "fit_intercept": False}},
            {"target": "size", "model": {"type": "linear", "multiclass": "ovr"}},
            {"target": "size", "model": {"type": "ridge_classifier", "random_features": 8}, "training": {}},
            {"target": "sales"},
            {"target": ["sales", "costs"], "model": network(4, 2)},
            {"target": "visits", "task": "count"},
            {"target": "visits", "task": "count", "exposure": "days"},
        ]:
            with self.subTest(fields):
                self.check(**fields)

    def test_several_labels(self):
        rows = [{**row, "tags": json.dumps([row["size"]] + ["open"] * (row["open"] == "yes"))} for row in shops()]
        blend = {"type": "auto", "candidates": ["selective", "leaf_wise", "linear"], "weights": [0.4, 0.3, 0.3]}
        fields = {"target": "tags", "features": ["value", "town"], "validation": {"fraction": 0.3}}
        for model in ["linear", blend]:
            exported = self.compare(self.train(rows, model=model, **fields), rows[:12])
            self.assertEqual([port.name for port in exported.graph.output], ["probabilities", "labels"])

    def test_the_auto_model_with_its_folds_bins_and_dates(self):
        rows = [{**row, "ordered": row["ordered"][:19]} for row in deliveries(300)]
        training = {"epochs": 3, "early_stopping": {}}
        model = self.train(rows, target="minutes", model={"type": "auto"}, validation={"folds": 2}, training=training)
        rows[0].update(ordered=None, distance=None, courier="new")
        rows[1].update(ordered="1900-02-28T23:59:59", distance=-1e30)
        rows[2].update(ordered="2400-02-29T13:00:00", distance=1e30)
        self.compare(model, rows)

    def test_ports_and_metadata(self):
        model = self.check(target="size")
        ports = [
            (port.name, tensor.elem_type, [axis.dim_param or axis.dim_value for axis in tensor.shape.dim])
            for port in [*model.graph.input, *model.graph.output]
            for tensor in [port.type.tensor_type]
        ]
        number, text = onnx.TensorProto.FLOAT, onnx.TensorProto.STRING
        inputs = [("value", number), ("town", text), ("serial", number), ("zip", number)]
        self.assertEqual(ports, [*((*port, ["N", 1]) for port in inputs), ("probabilities", number, ["N", 3])])
        metadata = {entry.key: entry.value for entry in model.metadata_props}
        self.assertEqual(json.loads(metadata["classes"]), ["large", "medium", "small"])

    def test_categories_are_written_out_for_a_layer_that_needs_them_so(self):
        self.check(target="size", model={"type": "network", "layers": [layer("layer_normalization"), OUT]})

    def test_many_levels_are_gathered(self):
        rows = [{"item": f"item {index % 50_000}", "price": index % 9} for index in range(50_010)]
        fields = {"preprocessing": {"columns": {"item": {"encoding": "one_hot"}}}, "validation": {"fraction": 0}}
        model = self.train(
            rows, target="price", features=["item"], model=network(4, 1), training={"epochs": 0}, **fields
        )
        op_types = [node.op_type for node in self.compare(model, rows[::5000]).graph.node]
        self.assertEqual((op_types.count("Gather"), op_types.count("OneHot")), (1, 0))

    def test_pixels_beside_a_number(self):
        columns = {"x": (abs(normal(ROWS, 2, 3)) * 80).astype("uint8"), "age": normal(ROWS)}
        model = self.randomised(self.spec([OUT], columns, preprocessing={"scale": "auto"}))
        self.compare(model, [*rows_of(columns), {"x": [[1, None, 3], [4, 5, 6]], "age": 0}])

    def test_a_sparse_tensor(self):
        lines = "".join(f"{index % 2} {1 + index % 2}:0.5 {1500 - index}:{index}\n" for index in range(20))
        dataset = self.server.upload(lines.encode())
        width = next(column["shape"][0] for column in dataset["columns"] if column["name"] == "features")
        rows = [{"features": row} for row in (normal(3, width) > 1).astype(float).tolist()]
        for layers in [[], [layer("batch_normalization")]]:
            model = {"type": "network", "layers": [*layers, layer("dense", units=1)]}
            self.compare(self.train(lines.encode(), target="label", model=model), rows)

    def test_an_operation_with_no_translation_is_named(self):
        model = self.train(shops(), target="sales", features=["value"], model={"type": "gp", "inducing_points": 4})
        self.assertRegex(self.refusal(model), r'layer "gp" needs the operation "\w+')


class Trees(TableTest):
    def train(self, rows, **fields):
        return super().train(
            rows, **{"model": {"type": "trees", "learning_rate": 0.3}, "training": {"epochs": 20}, **fields}
        )

    def test_every_link(self):
        rows = shops(12)
        rows[1].update(town="Atlantis", zip=4040, days=None, value=None)
        for fields in [
            {"target": "open"},
            {"target": "size", "validation": {"folds": 2}},
            {"target": ["sales", "costs"]},
            {"target": "visits", "task": "count", "exposure": "days"},
            {"target": "sales", "training": {"epochs": 0}},
        ]:
            with self.subTest(fields):
                encodings = {"columns": {"zip": {"encoding": "ordinal"}}}
                features = ["value", "town", "serial", "zip"]
                self.compare(self.train(shops(), features=features, preprocessing=encodings, **fields), rows)

    def test_dates_pairs_and_derived_inputs(self):
        rows = [
            {**row, "ordered": row["ordered"][:19], "van": f"v{index % 17}"}
            for index, row in enumerate(deliveries(600))
        ]
        model = self.train(rows, target="minutes", training={"epochs": 60})
        rows[0].update(ordered=None, distance=None, courier="new")
        rows[1].update(ordered="1900-02-28T23:59:59", distance=0, parcels=0, van=None)
        operators = [node.op_type for node in self.compare(model, rows).graph.node]
        self.assertLessEqual({"TreeEnsembleRegressor", "Gather", "Div"}, set(operators))

    def test_tensors_and_sparse_inputs(self):
        rows = [{**row, "cells": normal(2, 3, seed=index).tolist()} for index, row in enumerate(shops())]
        spec = {"dataset": self.server.upload(json.dumps(rows).encode())["id"], "target": "sales"}
        spec |= {"features": ["cells", "town"], "preprocessing": {"columns": {"town": {"encoding": "one_hot"}}}}
        self.compare(self.server.train({**spec, "model": {"type": "trees"}, "training": {"epochs": 30}})["id"], rows)


class Spellings(TableTest):
    def check(self, cells, **fields):
        """Each cell of the training file, as pandas would read it, against /predict of that file."""
        rows = [{"kind": cell, "y": ord(cell.strip()[:1].lower() or "a")} for cell in cells * 10]
        return self.compare(self.train(rows, target="y", training={}, **fields), rows, to_csv(rows))

    def test_booleans_padding_and_invisible_differences(self):
        for cells in [
            ["True", "TRUE", "tRuE", "False", " FALSE", "1", "0.0", ""],
            ["Yes", "yes", "Y", "NO", "n"],
            [" Private", "Private", "   State-gov\t", "State-gov  ", " ?", "\u00a0Never"],
            ["Caf\u00e9 Nord", "Cafe\u0301 Nord", "Caf\u00e9\u00a0Nord", "  Cafe\u0301 Nord ", "Bar"],
            ["Monthly", "Monthly", "moNTHly", "  MONTHLY", "Yearly", " Yearly, paid "],
            ["007", "  007", "012", "abc"],
        ]:
            with self.subTest(cells):
                self.check(cells)

    def test_many_levels_in_a_file_of_fixed_width(self):
        cells = [f"{chr(97 + index % 26)}{index}".ljust(8) for index in range(1200)]
        self.check(cells, features=["kind"])

    def test_likely_spellings_agree_though_training_never_had_them(self):
        rows = [{"plan": ["Monthly", "Yearly"][i % 2], "is_new": i % 3 == 0, "y": i % 2 + i % 3} for i in range(30)]
        asked = [{"plan": "MONTHLY", "is_new": "True"}, {"plan": " yearly", "is_new": "FALSE "}]
        self.compare(self.train(rows, target="y"), asked, to_csv(asked))

    def test_a_value_that_is_no_level_stays_out_of_the_model(self):
        rows = [{"name": "Ann" if i else "Secret\u00a0Person", "y": i} for i in range(20)]
        encodings = {"columns": {"name": {"encoding": "one_hot", "min_count": 2}}}
        model = self.train(rows, target="y", features=["name"], preprocessing=encodings)
        self.assertNotIn(b"Secret\xc2\xa0", self.download(model, "model.safetensors"))

    def test_too_many_spellings_are_refused(self):
        rows = [{"kind": " " * (i % 20) + "ab"[i % 2] + " " * (i // 20), "y": i % 2} for i in range(400)]
        self.assertIn('"kind"', self.refusal(self.train(rows, target="y")))


class Precision(TableTest):
    def rows(self):
        return [
            {
                "day": 20240101 + index % 28,
                "meter": 1_700_000_000 + round(100 * a),
                "idle_or_meter": index % 3 and 1_700_000_000 + round(100 * b),
                "mass": 1e200 * b,
                "speck": 1e-60 * a,
                "year": 2007 + index % 3,
                "price": round(50 + 10 * b, 2),
                "at": f"2024-03-01T12:{index // 60:02}:{index % 60:02}",
                "y": 100 + a + b + index % 28 / 9 + index / 100,
            }
            for index, (a, b) in enumerate(normal(300, 2).tolist())
        ]

    def test_an_input_is_a_float64_only_where_that_changes_an_answer(self):
        rows = self.rows()
        features = [name for name in rows[0] if name != "y"]
        robust = {name: {"encoding": "robust", "bins": 16} for name in features} | {
            "at": {"encoding": "date", "bins": 16}
        }
        scored = {name: {**settings, "bin_weight": 1, "normal_scores": True} for name, settings in robust.items()}
        for encodings, narrow in [({}, {"idle_or_meter"}), (robust, set()), (scored, set())]:
            with self.subTest(encodings):
                job = self.train(rows, target="y", features=features, preprocessing={"columns": encodings})
                types = input_types(self.compare(job, rows))
                self.assertEqual({name for name in types if types[name] == "float32"}, {"year", "price", *narrow})

    def test_large_numbers_as_levels(self):
        rows = self.rows()
        encodings = {"columns": {"day": {"encoding": "one_hot"}}}
        model = self.train(rows, target="y", features=["day"], preprocessing=encodings)
        self.compare(model, [*rows, {"day": 20240129}, {"day": None}])

    def test_infinities_and_listed_numbers_are_missing(self):
        rows = [{**row, "price": -999.9 if index % 9 == 0 else row["price"]} for index, row in enumerate(self.rows())]
        dataset = self.server.upload(rows, "?missing=NA,-999.9")["id"]
        asked = [{**rows[1], "price": value, "meter": value} for value in [math.inf, -math.inf]] + rows[:2]
        for model in ["linear", "auto"]:
            spec = {"dataset": dataset, "target": "y", "features": ["price", "meter"], "model": {"type": model}}
            self.compare(self.server.train({**spec, "training": {"epochs": 3}})["id"], asked, to_csv(asked))

    def test_what_float32_cannot_hold_is_refused(self):
        self.assertIn('"mass"', self.refusal(self.train(self.rows(), target="mass", features=["price"])))
        unscaled = {"dtype": "float64", "preprocessing": {"scale": "none"}}
        self.assertIn('"meter"', self.refusal(self.train(self.rows(), target="y", features=["meter"], **unscaled)))


class AutoModels(OnnxTest):
    def test_a_forecast_takes_a_window_of_each_column(self):
        rows = [{**row, "sky": ["rain", "sun", None][index % 3]} for index, row in enumerate(sales())]
        rows.sort(key=lambda row: (row["store"], row["date"]))
        spec = {"target": "sales", "sequence": {"time": "date", "group": "store", "window": 7, "horizon": 2}}
        model = self.server.train({**spec, "dataset": self.server.upload(rows)["id"], "training": {"epochs": 2}})["id"]
        content = self.download(model, "model.onnx")
        onnx.checker.check_model(content, full_check=True)
        windows = [rows[end - 7 : end] for end in (150, 300, 450)]
        cells = {name: [[row[name] or "" for row in window] for window in windows] for name in rows[0]}
        feed = {
            "sales": numpy.array(cells["sales"], "float32"),
            "sky": numpy.array(cells["sky"], object),
            "date": numpy.array(cells["date"], "datetime64[s]").astype("float64"),
        }
        want = [prediction["values"] for prediction in self.server.predict(model, rows)["predictions"]]
        assert_allclose(onnxruntime.InferenceSession(content).run(None, feed)[0], want, atol=1e-5 * numpy.max(want))

    def test_pictures_and_readings_beside_a_number(self):
        rows = [
            {**row, "photo": normal(9, 10, 3, seed=index).tolist(), "planes": normal(2, 8, 9, seed=index).tolist()}
            for index, row in enumerate(machines(20))
        ]
        dataset = self.server.upload(json.dumps(rows).encode())["id"]
        model = self.server.train({"dataset": dataset, "target": "is_worn", "training": {"epochs": 3}})["id"]
        self.assertGreater(sum(node.op_type == "Conv" for node in self.compare(model, rows).graph.node), 4)


class Thresholds(OnnxTest):
    def test_the_second_output_is_the_label(self):
        rows = [{"x": place / 50, "y": "no" if place + place % 7 * 5 < 60 else "yes"} for place in range(100)]
        dataset = self.server.upload(rows)["id"]
        for positive in ("yes", "no"):
            spec = {"dataset": dataset, "target": "y", "model": "linear", "positive_class": positive}
            job = self.server.train({**spec, "decision": {"min_recall": 0.9}})
            session = onnxruntime.InferenceSession(self.compare(job["id"], rows).SerializeToString())
            metadata = session.get_modelmeta().custom_metadata_map
            self.assertEqual(float(metadata["threshold"]), job["result"]["threshold"])
            self.assertEqual(json.loads(metadata["positive_class"]), positive)
            (indices,) = session.run(["label"], {port.name: feed_for(port, rows) for port in session.get_inputs()})
            labels = [one["label"] for one in self.server.predict(job["id"], rows)["predictions"]]
            self.assertEqual([json.loads(metadata["classes"])[index] for (index,) in indices], labels)
            self.assertEqual(set(labels), {"yes", "no"})
