"""The step, from a spec to the variables, against a plain rendering of docs/optimizers.md."""

import math

from modelling import ALL_ROWS, UNSCALED, ModellingTest, codes, dense, graph, mean

START = {"a": 0.4, "b": -0.3, "noise": 0.002, "bias": 0.1}
EPOCHS, BATCH, RATE = 3, 100, 0.05


def sign(value):
    return (value > 0) - (value < 0)


def moments(state, g):
    state["m"] = 0.9 * state.get("m", 0) + 0.1 * g
    state["v"] = 0.999 * state.get("v", 0) + 0.001 * g * g
    return state["m"], state["v"]


def momentum(state, g, a, t):
    state["b"] = 0.9 * state.get("b", 0) - a * g
    return -state["b"]


def nesterov(state, g, a, t):
    return a * g + 0.9 * momentum(state, g, a, t)


def rmsprop(state, g, a, t):
    state["s"] = 0.99 * state.get("s", 0) + 0.01 * g * g
    return a * g / math.sqrt(state["s"] + 1e-6)


def adagrad(state, g, a, t):
    state["s"] = state.get("s", 0) + g * g
    return a * g / (math.sqrt(state["s"]) + 1e-7)


def adam(state, g, a, t):
    m, v = moments(state, g)
    return a * m / (1 - 0.9**t) / (math.sqrt(v / (1 - 0.999**t)) + 1e-8)


def adamw(state, g, a, t, pick=lambda v, earlier: v):
    m, v = moments(state, g)
    state["divisor"] = pick(v, state.get("divisor", 0))
    return a * math.sqrt(1 - 0.999**t) / (1 - 0.9**t) * m / (math.sqrt(state["divisor"]) + 1e-7)


def nadamw(state, g, a, t):
    m, v = moments(state, g)
    now, following = (0.9 * (1 - 0.5 * 0.96 ** (0.004 * step)) for step in (t, t + 1))
    state["product"] = state.get("product", 1) * now
    blend = (1 - now) * g / (1 - state["product"]) + following * m / (1 - state["product"] * following)
    return a * blend / (math.sqrt(v / (1 - 0.999**t)) + 1e-7)


RULES = [
    ({"type": "sgd"}, lambda state, g, a, t: a * g),
    ({"type": "sgdw", "momentum": 0.9}, momentum),
    ({"type": "sgdw", "momentum": 0.9, "nesterov": True}, nesterov),
    ({"type": "nesterov_momentum_sgd"}, nesterov),
    ({"type": "rmsprop"}, rmsprop),
    ({"type": "adagrad"}, adagrad),
    ({"type": "adam"}, adam),
    ({"type": "adamw"}, adamw),
    ({"type": "adamw", "amsgrad": True}, lambda *arguments: adamw(*arguments, pick=max)),
    ({"type": "nadamw"}, nadamw),
]

# Every stage at once; follow() has the same numbers.
OPTIMIZER = {"learning_rate": RATE, "lr_multipliers": {"bias": 2}, "clip_value": 2, "clip_norm": 2.2}
SCHEDULE = {"decay": 0.5, "decay_sqrt": True, "warmup_steps": 2, "cosine": {"total_iterations": 4, "eta_min": 0.1}}
REGULARIZATION = {"l1": 0.1, "l2": 0.2, "weight_decay": {"l1": 0.002, "l2": 0.04}, "proximal": {"mu": 0.05}}


def clipped_gradient(w, batch):
    errors = [sum(w[name] * row.get(name, 1) for name in w) - row["rent"] for row in batch]
    gradient = {name: mean(error * row.get(name, 1) for error, row in zip(errors, batch, strict=True)) for name in w}
    gradient = {name: max(-2, min(2, g + 0.2 * w[name] * (name != "bias"))) for name, g in gradient.items()}
    return {name: g * min(1, 2.2 / math.hypot(*gradient.values())) for name, g in gradient.items()}


def follow(rule, rows):
    w, states, t = dict(START), {name: {} for name in START}, 0
    for epoch in range(EPOCHS):
        anchor = dict(w)
        for first in range(0, len(rows), BATCH):
            t += 1
            annealing = (0.1 + 0.45 * (1 + math.cos(math.pi * ((t - 1) % 4) / 3))) * min(1, t / 2)
            a = RATE / math.sqrt(1 + 0.5 * epoch) * annealing
            for name, g in clipped_gradient(w, rows[first : first + BATCH]).items():
                if name == "bias":
                    w[name] -= rule(states[name], g, 2 * a, t)
                    continue
                w[name] -= rule(states[name], g, a, t) + annealing * (
                    0.002 * sign(w[name]) + 0.04 * w[name]
                ) / math.sqrt(4)
                w[name] = sign(w[name]) * max(0, abs(w[name]) - 0.1 * a)
                w[name] -= 0.05 * (w[name] - anchor[name])
    return list(w.values())


class Steps(ModellingTest):
    def regress(self, **changes):
        *kernel, bias = START.values()
        start = {"linear/kernel": [[weight] for weight in kernel], "linear/bias": [bias]}
        training = {"epochs": EPOCHS, "batch_size": BATCH, "shuffle": False}
        common = {"target": "rent", "features": ["a", "b", "noise"], "model": "linear", "training": training}
        return self.train(**{**common, "init": {"variables": start}, **ALL_ROWS, **UNSCALED, **changes})

    def test_each_rule_goes_through_every_stage(self):
        for settings, rule in RULES:
            for dtype, tolerance in [("float64", 1e-10), ("float32", 1e-4)]:
                with self.subTest(dtype=dtype, **settings):
                    stack = {
                        "optimizer": {**settings, **OPTIMIZER},
                        "schedule": SCHEDULE,
                        "regularization": REGULARIZATION,
                    }
                    job = self.regress(dtype=dtype, **stack)
                    self.assert_close(list(self.variables(job).values()), follow(rule, self.rows), tolerance)
        self.assert_repeats(job)

    def test_sqn_finds_the_optimum_sooner_than_sgd(self):
        training = {"epochs": 40, "batch_size": "full"}
        best, sqn, sgd = (
            self.regress(optimizer=optimizer, training=training)["result"]["train"]["loss"]
            for optimizer in ("lbfgs", {"type": "sqn", "learning_rate": 0.1}, {"type": "sgd", "learning_rate": 0.01})
        )
        self.assertLess(sqn - best, (sgd - best) / 100)

    def test_restarts_show_in_the_metrics(self):
        schedule = {"cosine": {"total_iterations": 3, "period_multiplier": 2}}
        steps = self.metrics(self.regress(optimizer={"type": "sgd", "learning_rate": RATE}, schedule=schedule))["steps"]
        shares = [1, 0.5, 0] + [(1 + math.cos(math.pi * place / 5)) / 2 for place in range(6)]
        self.assert_close([step["learning_rate"] for step in steps], [RATE * share for share in shares])

    def test_each_converge_test_ends_the_job(self):
        for kind, tolerance in [("diff", 1e-4), ("abs", 0.05), ("weight_diff", 1e-3)]:
            training = {"epochs": 500, "batch_size": "full", "converge": {"type": kind, "tol": tolerance}}
            job = self.regress(optimizer={"type": "sgd", "learning_rate": 0.3}, training=training)
            self.assertEqual(job["result"]["stop_reason"], "converged")
            losses = [epoch["train"]["loss"] for epoch in self.metrics(job)["epochs"]]
            if kind == "diff":
                self.assertTrue(losses[-2] - losses[-1] < tolerance <= losses[-3] - losses[-2])
            if kind == "abs":
                self.assertTrue(losses[-1] <= tolerance < losses[-2])

    def test_early_stopping_restores_the_best_epoch(self):
        training = {"epochs": 200, "batch_size": 16, "early_stopping": {"metric": "auc", "patience": 4}}
        job = self.train(model=graph(dense(16, "relu"), dense(1)), optimizer={"learning_rate": 0.05}, training=training)
        scores, result = [epoch["validation"]["auc"] for epoch in self.metrics(job)["epochs"]], job["result"]
        best = scores.index(max(scores)) + 1
        self.assertEqual(
            (result["stop_reason"], result["best_epoch"], result["epochs"]), ("early_stopping", best, best + 4)
        )
        self.assertEqual(result["uncorrected"]["auc"], max(scores))


class Settings(ModellingTest):
    model = graph(dense(4, kernel_regularizer={"l2": 0.3}), dense(4, name="dense_10"), dense(1, name="head"))

    def treatments(self, **changes):
        layers = self.validate(model=self.model, training={"epochs": 4, "batch_size": 48}, **changes)["summary"][
            "layers"
        ]
        return {variable["name"]: variable for layer in layers for variable in layer["variables"]}

    def test_the_summary_gives_what_each_variable_gets(self):
        decay = {"l2": 0.2, "variables": {"head/bias": {"l1": 0.1}}}
        optimizer = {"type": "adamw", "lr_multipliers": {"head/bias": 3, "head/": 0.5}}
        found = self.treatments(optimizer=optimizer, regularization={"weight_decay": decay})
        self.assertEqual([one["lr_multiplier"] for one in found.values()], [1, 1, 1, 1, 0.5, 3])
        # There are 16 steps.
        self.assert_close([one["weight_decay"]["l2"] for one in found.values()], [0.3 / 4, 0, 0.2 / 4, 0, 0.2 / 4, 0])
        self.assert_close(found["head/bias"]["weight_decay"]["l1"], 0.1 / 4)

    def test_a_layers_penalty_leaves_the_loss_only_when_decoupled(self):
        for changes, in_loss in [
            ({"optimizer": "adam"}, 0.3),
            ({"optimizer": "adam", "regularization": {"decouple": True}}, 0),
        ]:
            kernel = self.treatments(**changes)["dense_1/kernel"]
            self.assert_close([kernel["penalty"]["l2"], kernel["weight_decay"]["l2"]], [in_loss, (0.3 - in_loss) / 4])

    def test_likely_mistakes_are_warnings(self):
        for changes, code in [
            ({"optimizer": "adamw", "regularization": {"l2": 0.1}}, "double_penalty"),
            ({"optimizer": {"lr_multipliers": {"dense_1": 2}}}, "partial_name"),
            ({"optimizer": {"type": "sgdw", "nesterov": True}}, "no_momentum"),
            ({"schedule": {"warmup_steps": 10**6}}, "long_warmup"),
            ({"schedule": {"cosine": {"period_multiplier": 2}}}, "no_restart"),
        ]:
            self.assertEqual(codes(self.validate(model=self.model, **changes)), [code])

    def test_what_would_do_nothing_is_refused(self):
        by_rate = {"l2": 1, "scale": "learning_rate", "iterations": 5}
        for pointer, changes in [
            ("/optimizer/momentum", {"optimizer": {"type": "adam", "momentum": 0.9}}),
            ("/optimizer/lr_multipliers/tail", {"optimizer": {"lr_multipliers": {"tail": 2}}}),
            ("/optimizer/lr_multipliers/head~1bias", {"optimizer": {"lr_multipliers": {"head": 2, "head/bias": 3}}}),
            ("/optimizer/lr_multipliers/head", {"optimizer": {"lr_multipliers": {"head": 2}}, "frozen": ["head"]}),
            ("/schedule/decay_sqrt", {"schedule": {"decay_sqrt": True}}),
            ("/schedule/cosine/eta_max", {"schedule": {"cosine": {"eta_max": 0}}}),
            ("/schedule/cosine/t_cur", {"schedule": {"cosine": {"total_iterations": 5, "t_cur": 5}}}),
            ("/regularization/weight_decay/iterations", {"regularization": {"weight_decay": by_rate}}),
            (
                "/regularization/weight_decay/variables/head",
                {"regularization": {"weight_decay": {"variables": {"head": {}}}}},
            ),
            ("/training/converge/tol", {"training": {"converge": {"tol": -1}}}),
            ("/training/early_stopping/metric", {"training": {"early_stopping": {}}, **ALL_ROWS}),
            ("/training/batch_size", {"optimizer": "lbfgs", "training": {"batch_size": 8}}),
            ("/schedule", {"optimizer": "lbfgs", "schedule": {"decay": 1}}),
            ("/optimizer/clip_norm", {"optimizer": {"type": "lbfgs", "clip_norm": 1}}),
        ]:
            with self.subTest(pointer):
                self.assert_refused(pointer, model=self.model, **changes)
