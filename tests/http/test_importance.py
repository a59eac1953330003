"""What drives a model, as its job's result tells it."""

from modelling import ALL_ROWS, ModellingTest, dense, graph, layer, shops


class Importance(ModellingTest):
    rows = shops(3000)

    def importance(self, **changes):
        return {entry["column"]: entry["importance"] for entry in self.train(**changes)["result"]["importance"]}

    def test_it_is_the_rise_that_theory_gives_a_linear_model(self):
        """Swapping a term adds twice its variance to the squared error, of which the loss is half."""
        found = self.importance(target="sales", model="linear", preprocessing={"scale": "none"})
        self.assertEqual(list(found), ["a", "b", "town", "noise"])
        for column, variance in {"a": 4, "b": 1, "town": 2 / 9}.items():
            self.assertAlmostEqual(found[column] / 100**2 / variance, 1, delta=0.3)
        self.assertLess(abs(found["noise"]), 0.02 * 100**2)

    def test_a_column_is_swapped_in_every_input_that_reads_it(self):
        model = graph(
            layer("input", name="left", columns=["noise", "town", "a"]),
            layer("input", name="right", columns=["a"]),
            layer("concatenate", inputs=["left", "right"]),
            dense(1),
        )
        found = self.importance(target="sales", features=["a", "noise", "town"], model=model, optimizer="lbfgs")
        self.assertEqual(list(found), ["a", "town", "noise"])
        self.assertAlmostEqual(found["a"], 4 / (4 + 1 + 2 / 9 + 1), delta=0.15)

    def test_it_needs_validation_rows_and_a_choice_of_columns(self):
        self.assertNotIn("importance", self.train(model="linear", **ALL_ROWS)["result"])
        self.assertNotIn("importance", self.train(model="linear", features=["a"])["result"])
