"""The torch and theano layouts, held against channels-first reference computations."""

import numpy
from numpy.testing import assert_allclose, assert_array_equal

import channels_first as nn
import tensor_files
from networks import FLATTEN, OUT, ROWS, NetworkTest, layer, normal, rows_of

TYPES = {"F32": "<f4", "F64": "<f8", "F16": "<f2", "I64": "<i8"}
PICTURES = {"x": normal(ROWS, 5, 4, 2)}
SEQUENCES = {"x": normal(ROWS, 4, 3)}
SMALL_CNN = [layer("conv2d", "conv", filters=3, kernel_size=[3, 2]), FLATTEN, OUT]


def first(x):
    return numpy.moveaxis(x, -1, 1)


def flat(x):
    return x.reshape(len(x), -1)


class LayoutTest(NetworkTest):
    def state_of(self, model, layout="torch"):
        tensors, _ = tensor_files.decode(self.download(model, f"model.safetensors?layout={layout}"))
        return {
            name: numpy.frombuffer(data, TYPES[kind]).reshape(shape) for name, (kind, shape, data) in tensors.items()
        }

    def upload_state(self, state):
        codes = {numpy.dtype(kind): code for code, kind in TYPES.items()}
        tensors = {name: (codes[array.dtype], array.shape, array.tobytes()) for name, array in state.items()}
        return self.server.post("/v1/models", tensor_files.encode(tensors))["id"]

    def logits(self, model, columns):
        return [it["output"] for it in self.server.predict(model, rows_of(columns), "?layer=out")["predictions"]]


class Torch(LayoutTest):
    def check(self, layers, columns, features):
        """Both ways. `features(state, *columns)` computes, channels first, what the output layer reads."""
        spec = self.spec([*layers, OUT], columns, dtype="float64")
        model = self.randomised(spec)
        state = self.state_of(model)
        assert_allclose(self.logits(model, columns), nn.linear(state, "out", features(state, *columns.values())), 1e-9)
        # Other numbers come in, so that the second bias of a recurrent layer is not zero.
        state = {name: array + abs(normal(*array.shape)).astype(array.dtype) / 8 for name, array in state.items()}
        job = self.server.train({**spec, "init": {"from": self.upload_state(state), "layout": "torch"}})
        self.assertFalse({"partly_loaded", "unused_tensors"} & {warning["code"] for warning in job["warnings"]})
        want = nn.linear(state, "out", features(state, *columns.values()))
        assert_allclose(self.logits(job["id"], columns), want, 1e-9)

    def test_convolutions(self):
        for shape, window in [((7, 4), [3]), ((5, 4, 4), [3, 2]), ((3, 4, 5, 4), [2, 3, 2])]:
            with self.subTest(shape):
                self.check(
                    [layer(f"conv{len(window)}d", "conv", filters=6, kernel_size=window, groups=2), FLATTEN],
                    {"x": normal(ROWS, *shape)},
                    lambda state, x: flat(nn.convolve(state, "conv", first(x), groups=2)),
                )

    def test_a_transposed_convolution(self):
        self.check(
            [layer("conv2d_transpose", "up", filters=3, kernel_size=[3, 2], strides=2), FLATTEN],
            PICTURES,
            lambda state, x: flat(nn.convolve_transposed(state, "up", first(x), stride=2)),
        )

    def test_the_order_of_a_flattened_map_lasts_until_a_dense_layer(self):
        def features(state, x):
            x = flat(nn.batch_norm(state, "before", nn.convolve(state, "conv", first(x))))
            return nn.linear(
                state, "hidden", nn.layer_norm(state, "norm", nn.batch_norm(state, "after", numpy.tanh(x)))
            )

        between = [layer("dropout", rate=0.5), layer("activation", activation="tanh")]
        norms = [layer("batch_normalization", "after"), layer("layer_normalization", "norm")]
        start = [SMALL_CNN[0], layer("batch_normalization", "before"), FLATTEN]
        self.check([*start, *between, *norms, layer("dense", "hidden", units=5)], PICTURES, features)

    def test_flattened_maps_side_by_side(self):
        layers = [
            *(layer("input", name, columns=[name]) for name in ["left", "plain", "right"]),
            {**SMALL_CNN[0], "inputs": ["left"]},
            layer("flatten", "one"),
            {"reuse": "conv", "inputs": ["right"]},
            layer("flatten", "other"),
            layer("concatenate", inputs=["one", "plain", "other"]),
        ]

        def features(state, left, plain, right):
            one, other = (flat(nn.convolve(state, "conv", first(x))) for x in [left, right])
            return numpy.hstack([one, plain, other])

        self.check(layers, {"left": PICTURES["x"], "plain": normal(ROWS, 2), "right": normal(ROWS, 4, 4, 2)}, features)

    def test_a_flattened_picture_is_permuted_and_a_flattened_sequence_is_not(self):
        self.check([FLATTEN], PICTURES, lambda state, x: flat(first(x)))
        self.check([FLATTEN], SEQUENCES, lambda state, x: flat(x))

    def test_attention_is_four_linear_layers(self):
        def features(state, x):
            x = x + state["place.weight"]
            q, k, v = (nn.linear(state, f"mix.{it}", x).reshape(ROWS, 4, 2, 5) for it in ["query", "key", "value"])
            weights = numpy.exp(numpy.einsum("nqhd,nkhd->nhqk", q, k) / 5**0.5)
            mixed = numpy.einsum("nhqk,nkhd->nqhd", weights / weights.sum(-1, keepdims=True), v)
            return flat(nn.linear(state, "mix.attention_output", mixed.reshape(ROWS, 4, 10)))

        attention = layer("multi_head_attention", "mix", num_heads=2, key_dim=5)
        self.check([layer("position_embedding", "place"), attention, FLATTEN], SEQUENCES, features)

    def test_recurrent_layers(self):
        for kind, step in [("simple_rnn", nn.rnn_step), ("lstm", nn.lstm_step), ("gru", nn.gru_step)]:
            inner = layer(kind, units=2, return_sequences=True)

            def features(state, x, step=step):
                return nn.recur(state, "last", nn.recur_both_ways(state, "both", x, step), step)[:, -1]

            with self.subTest(kind):
                self.check(
                    [layer("bidirectional", "both", layer=inner), layer(kind, "last", units=5)], SEQUENCES, features
                )

    def test_an_embedding(self):
        ids = {"x": numpy.arange(ROWS * 4).reshape(ROWS, 4) % 7}
        layers = [layer("embedding", "words", input_dim=7, output_dim=3), FLATTEN]
        self.check(layers, ids, lambda state, x: flat(state["words.weight"][x]))

    def test_flattened_frames_feed_layers_along_time(self):
        frames = [layer("time_distributed", "frames", layer=layer("conv2d", filters=3, kernel_size=2))]
        frames += [layer("time_distributed", layer=FLATTEN)]
        for readers, read in [
            ([layer("gru", "gru", units=2)], lambda state, x: nn.recur(state, "gru", x, nn.gru_step)[:, -1]),
            ([layer("global_average_pooling1d")], lambda state, x: x.mean(1)),
            (
                [layer("conv1d", "conv", filters=2, kernel_size=2), FLATTEN],
                lambda state, x: flat(nn.convolve(state, "conv", first(x))),
            ),
        ]:

            def features(state, x, read=read):
                maps = nn.convolve(state, "frames", first(x.reshape(-1, *x.shape[2:])))
                return read(state, maps.reshape(*x.shape[:2], -1))

            with self.subTest(readers[0]["type"]):
                self.check([*frames, *readers], {"x": normal(ROWS, 3, 4, 3, 2)}, features)

    def test_a_linear_model(self):
        model = self.randomised(self.spec([], {"x": normal(ROWS, 4)}, model={"type": "linear"}))
        state, ours = self.state_of(model), self.variables(model)
        self.assertCountEqual(state, ["linear.weight", "linear.bias"])
        assert_array_equal(state["linear.weight"], ours["linear/kernel"].T)


class Loading(LayoutTest):
    def setUp(self):
        self.job = self.spec(SMALL_CNN, PICTURES, dtype="float64")
        self.model = self.randomised(self.job)
        self.state = self.state_of(self.model)

    def starting_from(self, state, job=None, **init):
        return {**(job or self.job), "init": {"from": self.upload_state(state), "layout": "torch", **init}}

    def refusal(self, spec, pointer="/init/from"):
        return self.assert_mistakes(self.server.request("POST", "/v1/jobs", spec), pointer)[pointer]

    def assert_same_variables(self, model, names=None):
        loaded, wanted = self.variables(model), self.variables(self.model)
        for name in names or wanted:
            assert_array_equal(loaded[name], wanted[name], name)

    def test_theano_reverses_windows_and_permutes_rows(self):
        ours, theirs = self.variables(self.model), self.state_of(self.model, "theano")
        self.assertCountEqual(theirs, ours)
        assert_array_equal(theirs["conv/kernel"], ours["conv/kernel"][::-1, ::-1])
        assert_array_equal(theirs["out/kernel"], self.state["out.weight"].T)
        assert_array_equal(theirs["conv/bias"], ours["conv/bias"])

    def test_a_converted_file_is_only_weights_and_loads_back(self):
        for layout in ["torch", "theano"]:
            uploaded = self.server.post("/v1/models", self.download(self.model, f"model.safetensors?layout={layout}"))
            self.assertFalse(uploaded["can_predict"])
            self.assert_same_variables(
                self.server.train({**self.job, "init": {"from": uploaded["id"], "layout": layout}})["id"]
            )
        mistaken = self.server.post("/v1/jobs/validate", {**self.job, "init": {"from": uploaded["id"]}})
        self.assertIn("other_layout", [warning["code"] for warning in mistaken["warnings"]])

    def test_dotted_names_are_renamed(self):
        names = {"conv.weight": "body.0.weight", "conv.bias": "body.0.bias", "out.weight": "fc.w", "out.bias": "fc.b"}
        state = {names[name]: array for name, array in self.state.items()}
        self.assertIn("has none of this model's variables", self.refusal(self.starting_from(state)))
        rename = {"body.0": "conv", "fc.w": "out.weight", "fc.b": "out/bias"}
        self.assert_same_variables(self.server.train(self.starting_from(state, rename=rename))["id"])
        misspelt = self.starting_from(state, rename={**rename, "bdy.0": "conv"})
        self.assertIn('did you mean "body.0"', self.refusal(misspelt, "/init/rename/bdy.0"))

    def test_another_shape_is_named_unless_it_is_skipped(self):
        state = {**self.state, "out.weight": numpy.zeros((10, 27)), "head.weight": numpy.zeros(1)}
        self.assertRegex(self.refusal(self.starting_from(state)), r"out/kernel.*out\.weight.*\[10, 27\].*\[3, 27\]")
        for skipped in ["out", "out/kernel", "out.weight"]:
            job = self.server.train(self.starting_from(state, skip=[skipped]))
            self.assert_same_variables(job["id"], ["conv/kernel", "conv/bias"])
            warnings = {warning["code"]: warning["detail"] for warning in job["warnings"]}
            self.assertIn("out/kernel", warnings["partly_loaded"])
            self.assertIn("head.weight", warnings["unused_tensors"])

    def test_other_types_are_converted_if_they_fit(self):
        halves = {name: array.astype("float16") for name, array in self.state.items()}
        back = self.state_of(self.server.train(self.starting_from(halves))["id"])
        assert_array_equal(back["conv.weight"], halves["conv.weight"])
        huge = {**self.state, "out.bias": numpy.full(3, 1e300)}
        self.assertIn("not finite in float32", self.refusal(self.starting_from(huge, {**self.job, "dtype": "float32"})))

    def test_a_stacked_module_loads_into_two_layers(self):
        stack = [layer("gru", "lower", units=2, return_sequences=True), layer("gru", "upper", units=2), OUT]
        job = self.spec(stack, SEQUENCES, dtype="float64")
        self.model = self.randomised(job)
        state = {
            name.replace("lower.", "rnn.") if "upper" not in name else f"rnn.{name[6:-1]}1": array
            for name, array in self.state_of(self.model).items()
        }
        parts = {"weight_ih": "kernel", "weight_hh": "recurrent_kernel", "bias_ih": "bias", "bias_hh": "bias"}
        rename = {"rnn": "lower", **{f"rnn.{theirs}_l1": f"upper/{ours}" for theirs, ours in parts.items()}}
        self.assert_same_variables(self.server.train(self.starting_from(state, job, rename=rename))["id"])
        del state["rnn.bias_hh_l0"]
        self.assertIn("lower.bias_hh_l0", self.refusal(self.starting_from(state, job, rename=rename)))

    def test_a_kernel_that_needs_two_orders_has_no_layout(self):
        layers = [
            *(layer("input", name, columns=[name]) for name in ["a", "b"]),
            *(layer("flatten", f"flat_{name}", inputs=[name]) for name in ["a", "b"]),
            layer("dense", "shared", units=3, inputs=["flat_a"]),
            {"reuse": "shared", "name": "again", "inputs": ["flat_b"]},
            layer("add", inputs=["shared", "again"]),
        ]
        spec = self.spec(layers, {"a": normal(ROWS, 2, 2, 3), "b": normal(ROWS, 3, 2, 2)})
        response = self.server.request(
            "GET", f"/v1/models/{self.server.train(spec)['id']}/model.safetensors?layout=torch"
        )
        self.assert_problem(response, 422, "no_layout", "shared/kernel")
        self.assertIn("shared/kernel", self.refusal(self.starting_from(self.state, spec), "/init/layout"))

    def test_a_gaussian_process_goes_out_and_in(self):
        job = self.spec([], {"x": normal(ROWS, 2)}, task="regression", model={"type": "gp", "inducing_points": 3})
        model = self.server.train({**job, "training": {"epochs": 2}})["id"]
        state, ours = self.state_of(model), self.variables(model)
        back = self.variables(self.server.train(self.starting_from(state, job))["id"])
        for name, values in ours.items():
            assert_allclose(state[name.replace("/", ".")], values, 1e-12)
            assert_allclose(back[name], values, 1e-12)
