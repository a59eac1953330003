"""The sparse GP against GPyTorch's SVGP: float64, 8 features, batches of 512, the same rows and the same cores.

Ours is timed from submission until the job has ended, so its start and its k-means count. GPyTorch's time is its
training loop alone, after a warm-up. Rounds alternate, and it exits with 1 if a median ratio misses the goal.
"""

import statistics
import sys
import time

import numpy
import torch
from shared import CORES, as_npz, judge, peak_worker_megabytes, timed

from harness import Server

# GPyTorch imports this, which newer PyTorch lacks, for conjugate gradients; the SVGP uses Cholesky factors instead.
vars(torch.jit).setdefault("script", lambda function: function)
import gpytorch  # noqa: E402

FEATURES, BATCH, STEPS_PER_EPOCH, RATE, ROUNDS = 8, 512, 20, 0.01, 5
EPOCHS_BY_POINTS = {128: 15, 512: 2}


class Svgp(gpytorch.models.ApproximateGP):
    def __init__(self, points):
        posterior = gpytorch.variational.CholeskyVariationalDistribution(len(points))
        super().__init__(gpytorch.variational.VariationalStrategy(self, points, posterior))
        self.mean = gpytorch.means.ZeroMean()
        self.kernel = gpytorch.kernels.ScaleKernel(gpytorch.kernels.RBFKernel(ard_num_dims=FEATURES))

    def forward(self, x):
        return gpytorch.distributions.MultivariateNormal(self.mean(x), self.kernel(x))


def make_rows(count):
    generator = numpy.random.default_rng(0)
    x = generator.normal(size=(count, FEATURES))
    y = numpy.sin(x[:, 0]) + x[:, 1] * x[:, 2] / 2 + generator.normal(scale=0.2, size=len(x))
    return x, (y - y.mean()) / y.std()


def run_gpytorch(x, y, start, epochs):
    """From our model's starting values. Returns the seconds and the last epoch's loss."""
    x, y = torch.from_numpy(x), torch.from_numpy(y)
    model, likelihood = Svgp(torch.tensor(start["gp/inducing_points"])), gpytorch.likelihoods.GaussianLikelihood()
    model.kernel.base_kernel.lengthscale = torch.tensor(start["gp/lengthscales"])
    model.kernel.outputscale, likelihood.noise = start["gp/variance"][0], start["gp/noise_variance"][0]
    bound = gpytorch.mlls.VariationalELBO(likelihood, model, num_data=len(y))
    optimizer = torch.optim.Adam([*model.parameters(), *likelihood.parameters()], lr=RATE, fused=True)
    began = time.perf_counter()
    for _ in range(epochs):
        losses = []
        for batch in torch.randperm(len(y)).split(BATCH):
            optimizer.zero_grad()
            loss = -bound(model(x[batch]), y[batch])
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
    return time.perf_counter() - began, statistics.mean(losses)


def job(dataset, points, epochs):
    return {
        "dataset": dataset,
        "target": "y",
        "model": {"type": "gp", "inducing_points": points},
        "validation": {"fraction": 0},
        "preprocessing": {"scale": "none"},
        "optimizer": {"type": "adam", "learning_rate": RATE},
        "training": {"epochs": epochs, "batch_size": BATCH},
        "device": "cpu",
        "threads": CORES,
    }


def race(server, points, epochs):
    x, y = make_rows(BATCH * STEPS_PER_EPOCH)
    dataset = server.upload(as_npz(x=x, y=y))["id"]
    start = server.variables(server.train(job(dataset, points, 0))["id"])
    run_gpytorch(x[: 3 * BATCH], y[: 3 * BATCH], start, 1)
    steps, ratios = epochs * STEPS_PER_EPOCH, []
    for _ in range(ROUNDS):
        ours, finished = timed(server.train, job(dataset, points, epochs))
        theirs, their_loss = run_gpytorch(x, y, start, epochs)
        ratios.append(theirs / ours)
    print(f"{points} points: our loss is {finished['result']['train']['loss']:.3f}, and theirs {their_loss:.3f}")
    print(f"  {steps / ours:.1f} steps a second, against {steps / theirs:.1f}")
    return judge("  speed over GPyTorch's", ratios, at_least=1.5)


def show_memory(server, rows):
    x, y = make_rows(rows)
    megabytes = peak_worker_megabytes(server, job(server.upload(as_npz(x=x, y=y))["id"], 128, 1))
    print(f"{rows:,} rows at 128 points: the worker holds {megabytes:.0f} MB besides its mapped data")


def main():
    torch.set_default_dtype(torch.float64)
    torch.set_num_threads(CORES)
    torch.manual_seed(0)
    print(f"GPyTorch {gpytorch.__version__}, PyTorch {torch.__version__}, {CORES} threads")
    server = Server()
    try:
        for rows in (100_000, 1_000_000):
            show_memory(server, rows)
        return not all([race(server, points, epochs) for points, epochs in EPOCHS_BY_POINTS.items()])
    finally:
        server.close()


if __name__ == "__main__":
    sys.exit(main())
