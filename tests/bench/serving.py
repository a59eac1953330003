"""Predictions from rows, files and photographs, against onnxruntime on the same model, with polars or Pillow.

Ours go through HTTP, on a new connection each, and the last through the command line. The peer is a library call.
"""

import io
import json
import statistics
import subprocess
import sys

import numpy
import onnxruntime
import polars
from PIL import Image
from shared import CORES, judge, timed

from harness import TRAIND, Server, network
from workbooks import zipped

ROUNDS, SIDE = 5, 64
CSV = {"Accept": "text/csv"}
generator = numpy.random.default_rng(0)


def make_table(rows):
    amounts = {f"amount_{index}": generator.gamma(2, 50, rows).round(2) for index in range(10)}
    kinds = {f"kind_{count}": generator.choice([f"kind {k}" for k in range(count)], rows) for count in (4, 30, 200)}
    churn = numpy.where(amounts["amount_0"] > amounts["amount_1"], "leaves", "stays")
    return polars.DataFrame({**amounts, **kinds, "churn": churn})


def make_photograph(side):
    content = io.BytesIO()
    blotches = generator.integers(0, 256, (side // 16, side // 16, 3), "uint8")
    Image.fromarray(blotches).resize((side, side)).save(content, "JPEG", quality=85)
    return content.getvalue()


def train(server, content, target, model):
    """Returns the model's path in the API, and the peer's session of it."""
    spec = {"dataset": server.upload(content)["id"], "target": target, "model": model, "training": {"epochs": 1}}
    path, options = f"/v1/models/{server.train(spec)['model']}", onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # it would take our cores
    return path, onnxruntime.InferenceSession(server.request("GET", f"{path}/model.onnx").body, options)


def race(what, ours, theirs, repeats, at_least):
    """The first round only warms them up."""

    def seconds(work):
        return statistics.mean(timed(work)[0] for _ in range(repeats))

    pairs = [(seconds(ours), seconds(theirs)) for _ in range(ROUNDS + 1)][1:]
    print("{}: {:.4g} s, and the peer {:.4g} s".format(what, *map(statistics.median, zip(*pairs))))
    return judge(f"{what}, speed over the peer's", [b / a for a, b in pairs], at_least=at_least)


def predicting(server, path, body, headers=None):
    def predict():
        response = server.request("POST", f"{path}/predict", body, headers)
        assert response.status == 200, response.text

    return predict


def race_tables(server):
    path, session = train(server, make_table(2000).write_csv().encode(), "churn", network(128, 64, 1))
    types = {"tensor(string)": object, "tensor(double)": "float64", "tensor(float)": "float32"}

    def score(frame):
        inputs = {it.name: frame[it.name].to_numpy().astype(types[it.type])[:, None] for it in session.get_inputs()}
        shares = session.run(None, inputs)[0]
        labels = numpy.array(["leaves", "stays"])[shares.argmax(1)]
        return polars.DataFrame({"label": labels, "leaves": shares[:, 0], "stays": shares[:, 1]})

    def score_rows():
        return score(polars.DataFrame(json.loads(body)["rows"])).write_json()

    def score_file():
        return score(polars.read_csv(data_file)).write_csv()

    def run_command():
        subprocess.run([TRAIND, "predict", model_file, data_file], check=True, capture_output=True)

    body = json.dumps({"rows": make_table(2000).to_dicts()}).encode()
    model_file, data_file = server.folder / "model.safetensors", server.folder / "rows.csv"
    model_file.write_bytes(server.request("GET", f"{path}/model.safetensors").body)
    make_table(300_000).write_csv(data_file)
    return [
        race("2,000 rows of JSON", predicting(server, path, body), score_rows, 20, 1.2),
        race("300,000 rows of CSV", predicting(server, path, data_file.read_bytes(), CSV), score_file, 1, 1.5),
        race("the same with traind predict", run_command, score_file, 1, 1.5),
    ]


def race_photographs(server):
    layers = []
    for filters in (32, 64, 128):
        layers += [{"type": "conv2d", "filters": filters, "kernel_size": 3, "padding": "same", "activation": "relu"}]
        layers += [{"type": "max_pooling2d"}]
    model = {"type": "network", "layers": [*layers, {"type": "flatten"}, *network(256, 1)["layers"]]}
    folders = zipped({f"{'ab'[index % 2]}/{index}.jpg": make_photograph(SIDE) for index in range(20)})
    path, session = train(server, folders, "label", model)

    def race_one(side):
        def peer():
            picture = Image.open(io.BytesIO(content))
            picture.draft("RGB", (SIDE, SIDE))
            pixels = numpy.asarray(picture.resize((SIDE, SIDE), Image.BILINEAR), "float32")
            return session.run(None, {"image": pixels[None]})

        content = make_photograph(side)
        return race(f"a photograph of {side} pixels a side", predicting(server, path, content), peer, 50, 0.8)

    return [race_one(side) for side in (192, 640, 1920)]


def main():
    server = Server()
    server.contract = None  # checking a reply against its schema takes longer than making it
    try:
        return not all(race_tables(server) + race_photographs(server))
    finally:
        server.close()


if __name__ == "__main__":
    sys.exit(main())
