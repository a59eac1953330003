"""Small networks with random variables, for the tests that take them to other tools. It needs NumPy."""

import io

import numpy

from harness import ServiceTest


def layer(kind, name=None, **fields):
    return {"type": kind, **({"name": name} if name else {}), **fields}


OUT = layer("dense", "out", units=3)
FLATTEN = layer("flatten")
ROWS = 6


def normal(*shape, seed=0):
    """Float32 numbers, held as float64, so that both types of model read the same ones."""
    return numpy.random.default_rng([seed, *shape]).normal(size=shape).astype("float32").astype("float64")


def rows_of(columns):
    return [dict(zip(columns, cells)) for cells in zip(*(numpy.asarray(it).tolist() for it in columns.values()))]


class NetworkTest(ServiceTest):
    def spec(self, layers, columns, **changes):
        """A job that only initialises. The columns have ROWS rows, and the target has three classes."""
        archive = io.BytesIO()
        numpy.savez(archive, **columns, y=numpy.arange(ROWS) % 3)
        return {
            "dataset": self.server.upload(archive.getvalue())["id"],
            "target": "y",
            "task": "multiclass",
            "model": {"type": "network", "layers": layers},
            "preprocessing": {"scale": "none"},
            "validation": {"fraction": 0},
            "training": {"epochs": 0},
            **changes,
        }

    def variables(self, model):
        return {name: numpy.array(values) for name, values in self.server.variables(model).items()}

    def randomised(self, spec):
        """A model in which no variable is left as zeros or ones, which would hide a wrong order."""
        values = {}
        for seed, (name, start) in enumerate(self.variables(self.server.train(spec)["id"]).items()):
            random = normal(*start.shape, seed=seed) / (1 + start[..., 0].size) ** 0.4
            values[name] = (abs(random) + 0.5 if name.endswith("variance") else random).tolist()
        return self.server.train({**spec, "init": {"variables": values}})["id"]

    def download(self, model, file):
        response = self.server.request("GET", f"/v1/models/{model}/{file}")
        self.assertEqual(response.status, 200, response.body[:2000])
        return response.body
