"""Logistic regression on 200,000 × 100 against scikit-learn's LogisticRegression at its defaults.

Both minimise the same penalised loss in float64. Our default goes on to the optimum, well past where theirs stops, so
the goal is on a job of just the iterations that reach their loss, to 1e-6. We are timed from the POST to the end.
"""

import sys
import time

import numpy
from shared import as_npz, judge, timed
from sklearn.linear_model import LogisticRegression

from harness import Server

ROWS, FEATURES, ROUNDS = 200_000, 100, 5
SETTLE_SECONDS = 0.3  # their BLAS threads spin on for a while after a fit


def make_rows(correlation):
    generator = numpy.random.default_rng(0)
    covariance = correlation ** abs(numpy.subtract.outer(numpy.arange(FEATURES), numpy.arange(FEATURES)))
    x = generator.normal(size=(ROWS, FEATURES)) @ numpy.linalg.cholesky(covariance).T
    logits = x @ generator.normal(scale=0.2, size=FEATURES) + 0.5
    return x, (logits + generator.logistic(size=ROWS) > 0).astype(int)


def penalised_loss(x, y, weights, bias):
    weights = numpy.ravel(weights)
    logits = x @ weights + bias
    return numpy.mean(numpy.logaddexp(0, logits) - y * logits) + weights @ weights / (2 * ROWS)


def race(server, correlation):
    x, y = make_rows(correlation)
    dataset = server.upload(as_npz(x=x, y=y))["id"]
    spec = {"dataset": dataset, "target": "y", "model": "linear", "validation": {"fraction": 0}}
    model, whole = LogisticRegression().fit(x, y), server.train(spec)
    their_loss = penalised_loss(x, y, model.coef_, model.intercept_)
    # An epoch's loss is that of the iterations before it.
    losses = [epoch["train"]["loss"] for epoch in server.get(f"/v1/jobs/{whole['id']}/metrics")["epochs"]]
    enough = len([loss for loss in losses if loss > their_loss + 1e-6])
    to_theirs, to_optimum = [], []
    for _ in range(ROUNDS):
        theirs, _ = timed(LogisticRegression().fit, x, y)
        time.sleep(SETTLE_SECONDS)
        ours, job = timed(server.train, {**spec, "training": {"epochs": enough}})
        to_theirs.append(ours / theirs)
        to_optimum.append(timed(server.train, spec)[0] / theirs)
    variables = server.variables(job["id"])
    excess = penalised_loss(x, y, variables["linear/kernel"], variables["linear/bias"]) - their_loss
    print(
        f"neighbouring columns correlated by {correlation}: theirs takes {theirs:.3f} s, {model.n_iter_[0]} iterations"
    )
    judge(f"  our time to the optimum, {len(losses)} iterations, over theirs", to_optimum)
    is_fast = judge(f"  our time to their loss {excess:+.1e}, {enough} iterations, over theirs", to_theirs, at_most=0.5)
    return is_fast and excess <= 1e-6


def main():
    server = Server()
    try:
        return not all([race(server, correlation) for correlation in (0, 0.9)])
    finally:
        server.close()


if __name__ == "__main__":
    sys.exit(main())
