"""Logistic regression on 200,000 × 100 against scikit-learn's LogisticRegression, with both at their defaults.

Both minimise the same penalised loss in float64. Ours must end no higher than theirs, to 1e-6, in half their time,
counted from the POST to the end of the job.
"""

import sys

import numpy
from shared import as_npz, judge, timed
from sklearn.linear_model import LogisticRegression

from harness import Server

ROWS, FEATURES, ROUNDS = 200_000, 100, 5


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
    ratios = []
    for _ in range(ROUNDS):
        ours, job = timed(server.train, spec)
        theirs, model = timed(LogisticRegression().fit, x, y)
        ratios.append(ours / theirs)
    variables = server.variables(job["id"])
    excess = penalised_loss(x, y, variables["linear/kernel"], variables["linear/bias"])
    excess -= penalised_loss(x, y, model.coef_, model.intercept_)
    print(f"neighbouring columns correlated by {correlation}: our loss less theirs is {excess:.1e}")
    print(f"  {ours:.3f} s for {job['result']['epochs']} iterations, against {theirs:.3f} s for {model.n_iter_[0]}")
    return judge("  time over scikit-learn's", ratios, at_most=0.5) and excess <= 1e-6


def main():
    server = Server()
    try:
        return not all([race(server, correlation) for correlation in (0, 0.9)])
    finally:
        server.close()


if __name__ == "__main__":
    sys.exit(main())
