"""Each layer's live statistics, and the diagnoses that come of them."""

import math
import random

from modelling import ALL_ROWS, ModellingTest, codes, dense, flatten, graph, layer

USELESS = "no_better_than_baseline"


def constant(value):
    return {"type": "constant", "value": value}


class Statistics(ModellingTest):
    def statistics(self, job):
        return {found["name"]: found["statistics"] for found in self.summary(job)["layers"]}

    def test_the_figures_are_those_of_the_step(self):
        common = {"model": graph(dense(8, "relu"), dense(1)), "optimizer": {"type": "sgd", "learning_rate": 0.1}}
        before, after = (self.train(training={"epochs": epochs, "batch_size": "full"}, **common) for epochs in (0, 1))
        self.assertIsNone(self.statistics(before)["dense_1"])
        found = self.statistics(after)
        for name, figures in found.items():
            old, new = (
                flatten([self.variables(job)[f"{name}/{part}"] for part in ("kernel", "bias")])
                for job in (before, after)
            )
            moved, size = math.dist(old, new), math.hypot(*new)
            self.assert_close(
                [figures[key] for key in ("weight_norm", "gradient_norm", "update_ratio")],
                [size, moved / 0.1, moved / size],
                1e-5,
            )
        self.assert_close(sum(figures["time_share"] for figures in found.values()), 1, 1e-5)

    def test_zero_weights_and_dead_units_are_counted(self):
        start = {"variables": {"dense_1/bias": [-99, 1, 1, 1]}}
        job = self.train(
            model=graph(dense(4, "relu"), dense(1)),
            init=start,
            optimizer="sgd",
            regularization={"l1": 1},
            training={"epochs": 4},
        )
        figures, kernel = self.statistics(job)["dense_1"], flatten(self.variables(job)["dense_1/kernel"])
        self.assertGreater(kernel.count(0), 0)
        self.assert_close([figures["dead_share"], figures["zero_share"]], [0.25, kernel.count(0) / len(kernel)], 1e-6)

    def test_a_dead_layer(self):
        model = graph(dense(8, "relu"), dense(8, "relu", name="asleep", bias_initializer=constant(-50)), dense(1))
        job = self.train(model=model, training={"epochs": 2})
        self.assertEqual(codes(job), [USELESS, "dead_layer"])
        self.assertEqual(self.statistics(job)["asleep"]["problems"], ["dead_layer"])
        self.assertIn("asleep", job["warnings"][1]["detail"])

    def test_an_l1_penalty_may_silence_most_units(self):
        start = {"variables": {"dense_1/bias": [-99] * 9 + [1]}}
        for penalty, problems in (({"l2": 1e-4}, ["dead_layer"]), ({"l1": 1e-4}, [])):
            model = graph(dense(10, "relu", kernel_regularizer=penalty), dense(1))
            job = self.train(model=model, init=start, training={"epochs": 2})
            self.assertEqual(self.statistics(job)["dense_1"]["problems"], problems)

    def test_a_vanishing_gradient(self):
        job = self.train(model=graph(*[dense(8, "sigmoid")] * 12, dense(1)), optimizer="sgd", training={"epochs": 2})
        self.assertEqual(codes(job), [USELESS, "vanishing_gradient"])
        self.assertEqual(
            [self.statistics(job)[name]["problems"] for name in ("dense_1", "dense_13")], [["vanishing_gradient"], []]
        )

    def test_an_exploding_gradient(self):
        wide = {"type": "random_normal", "stddev": 1.5}
        job = self.train(
            model=graph(*[dense(16, "relu", kernel_initializer=wide)] * 8, dense(1)),
            optimizer="adam",
            training={"epochs": 2},
        )
        self.assertEqual(codes(job), [USELESS, "exploding_gradient"])

    def test_overfitting(self):
        generator = random.Random(4)
        dataset = self.upload([{**row, "open": generator.choice(["yes", "no"])} for row in self.rows[:100]])
        model = graph(dense(48, "relu"), dense(48, "relu"), dense(1))
        common = {"dataset": dataset, "model": model, "optimizer": {"learning_rate": 0.01}}
        self.assertEqual(codes(self.train(training={"epochs": 60}, **common)), [USELESS, "overfitting"])
        self.assertEqual(codes(self.train(training={"epochs": 60, "early_stopping": {}}, **common)), [USELESS])

    def test_healthy_networks_get_no_warning(self):
        steps = [dense(12), layer("reshape", target_shape=[4, 3])]
        for layers in [
            [dense(32, "relu")] * 6,
            [dense(16, "sigmoid")] * 2,
            [
                dense(16),
                layer("batch_normalization"),
                layer("activation", activation="relu"),
                layer("dropout", rate=0.5),
            ],
            [dense(16), layer("layer_normalization")],
            [*steps, layer("lstm", units=8)],
            [*steps, layer("conv1d", filters=8, kernel_size=2, activation="relu"), layer("global_max_pooling1d")],
        ]:
            with self.subTest(layers):
                self.assertEqual(
                    self.train(model=graph(*layers, dense(1)), training={"epochs": 8}, **ALL_ROWS)["warnings"], []
                )

    def test_divergence_names_the_step_and_the_layer(self):
        spec = self.spec(
            target="sales", model=graph(dense(8), dense(1)), optimizer={"type": "sgd", "learning_rate": 1e6}
        )
        error = self.server.wait(self.server.submit(spec))["error"]
        self.assertEqual(error["code"], "diverged")
        self.assertRegex(error["detail"], r'step \d+: .* layer "dense_[12]"')
