"""Writes tests/releases/VERSION: what this release offers and stores, for test_releases.py to hold later builds to."""

import json
import struct
import sys
import tarfile

from harness import ROOT, File, Server, endless_job, eventually, moons, small_job, traind
from kinds import machines, picture_folders, reviews, sales
from modelling import dense, example, graph, layer, shops
from tabular import deliveries

BRIEF = {"training": {"epochs": 2}}


def jobs_of_each_kind(server):
    """Specs, each with a dataset for its model to predict. The models are small, as the fixture stays for good."""

    def upload(content):
        return server.upload(content)["id"]

    table, texts, series = upload(shops(120)), upload(reviews(60)), upload(sales(range(50)))
    dated = upload([{**row, "town": shop["town"]} for row, shop in zip(sales(range(30)), shops(90), strict=True)])
    on_table = {"dataset": table, "features": ["a", "b", "town"], **BRIEF}
    convolutions = graph(
        layer("random_flip"),
        layer("conv2d", filters=4, kernel_size=3),
        layer("batch_normalization"),
        layer("global_average_pooling2d"),
        dense(4),
    )
    encodings = {
        "ordered": {"encoding": "date", "bins": 8, "cycles": ["year", "month", "week", "day"]},
        "distance": {"encoding": "robust", "bins": 20},
        "floor": "robust",
        "parcels": "one_hot",
    }
    encoded = {"dataset": upload(deliveries(60)), "target": "minutes", "preprocessing": {"columns": encodings}}
    specs = [
        {**encoded, "model": graph(dense(4, "tanh"), dense(1)), **BRIEF},
        {"dataset": upload(b"0 1:1 1200:2\n1 2:1\n" * 4), "target": "label", "model": {"type": "linear"}},
        {**on_table, "target": "size", "model": {"type": "linear", "multiclass": "ovr"}},
        {**on_table, "target": "open", "positive_class": "no", "model": {"type": "gp", "inducing_points": 8}},
        {**on_table, "target": "open", "model": {"type": "linear"}, "publish": {"name": "shops"}},
        {**on_table, "target": "visits", "task": "count", "exposure": "days", "model": {"type": "linear"}},
        {**on_table, "target": ["sales", "rent"], "model": graph(dense(8, "gelu"), dense(2))},
        {**on_table, "target": "sales", "model": {"type": "gp", "inducing_points": 8}},
        {**on_table, "target": "size", "model": graph(dense(8, "relu"), dense(3)), "validation": {"folds": 2}},
        {"dataset": dated, "target": "sales", "validation": {"fraction": 0.2}, **BRIEF},
        {**example("text"), "dataset": texts, **BRIEF},
        {**example("tokens"), "dataset": texts, **BRIEF},
        {**example("forecast"), "dataset": series, "model": graph(layer("lstm", units=4), dense(7)), **BRIEF},
        {**example("pictures"), "dataset": upload(picture_folders(10)), "model": convolutions, **BRIEF},
        {**example("readings"), "dataset": upload(json.dumps(machines(40, 8)).encode()), **BRIEF},
    ]
    parties = {"parties": [table, upload(shops(60, seed=1))]}
    federated = {"federated": parties, "target": "open", "features": ["a", "town"], "model": {"type": "linear"}}
    return [(spec, spec["dataset"]) for spec in specs] + [({**federated, "optimizer": "sgd", **BRIEF}, table)]


def upload_other_layouts(server):
    """What no model above needs: sparse rows, float32 and int32 tensors, and a dataset of two files."""
    server.upload(b"1 5:2 2000:1\n0 3:0.5\n")
    floats = struct.pack(">4B2I2f", 0, 0, 13, 2, 1, 2, 0.1, -2)
    integers = struct.pack(">4B2I2i", 0, 0, 12, 2, 1, 2, 7, -9)
    server.post("/v1/datasets", form={"floats": File(floats), "integers": File(integers)})


def record_finished_work(server):
    """Returns [method, path, body, reply] for all that can be read back."""
    requests = [("GET", "/v1/models/shops", None)]
    for spec, dataset in jobs_of_each_kind(server):
        job = server.train(spec)["id"]
        requests += [("GET", f"/v1/jobs/{job}{part}", None) for part in ("", "/metrics", "/summary")]
        requests += [("GET", f"/v1/models/{job}", None), ("POST", f"/v1/models/{job}/predict", {"dataset": dataset})]
    upload_other_layouts(server)
    # The model has "town" as a category, so this dataset is read again from its uploaded bytes.
    numbered = server.upload([{**shop, "town": 7} for shop in shops(5)])["id"]
    requests.append(("POST", "/v1/models/shops/predict", {"dataset": numbered}))
    for dataset in server.list_all("/v1/datasets?limit=100"):
        requests += [("GET", f"/v1/datasets/{dataset['id']}{part}", None) for part in ("", "/rows?limit=5")]
    rates = {"/optimizer/learning_rate": {"values": [0.1, 0.001]}}
    sweep = {"job": small_job(server.upload(moons())["id"], epochs=3), "parameters": rates, "halving": {}}
    requests.append(("GET", f"/v1/sweeps/{server.post('/v1/sweeps?wait=100', sweep)['id']}", None))
    return [[*request, server.expect(*request)] for request in requests]


def record_unfinished_work(server):
    """Both workers are kept busy, the second by a job that has finished one of its folds."""
    dataset = server.upload(moons(2000))["id"]
    endless = endless_job(dataset, model=graph(dense(32, "relu"), dense(1)), threads=1)
    plain = server.submit(endless)
    server.wait_for_step(plain, 2000)
    folded = server.submit({**endless, "validation": {"folds": 2}, "training": {"epochs": 100, "batch_size": 1}})
    eventually(lambda: server.job(folded)["progress"].get("fold") == 2, "the second fold")
    epochs = {job: server.get(f"/v1/jobs/{job}/metrics")["epochs"][:100] for job in (plain, folded)}
    assert all(epochs.values())
    queued = server.submit(small_job(dataset))
    assert [server.job(job)["state"] for job in (folded, queued)] == ["running", "queued"]
    return {"running": plain, "folded": folded, "epochs": epochs, "queued": queued}


def main():
    folder = ROOT / "tests/releases" / traind("--version").stdout.split()[1]
    if folder.exists():
        sys.exit(f"{folder} is a release's record, which never changes; raise TRAIND_VERSION first")
    server = Server("--workers=2")
    try:
        offered = server.get("/openapi.json")
        record = {"replies": record_finished_work(server), **record_unfinished_work(server)}
        server.stop()
        (server.folder / "record.json").write_text(json.dumps(record))
        folder.mkdir(parents=True)
        with tarfile.open(folder / "stored.tar.xz", "w:xz") as archive:
            for name in ("data", "record.json"):
                archive.add(server.folder / name, name)
    finally:
        server.close()
    (folder / "openapi.json").write_text(json.dumps(offered, separators=(",", ":")) + "\n")
    (folder / "help.txt").write_text(traind("--help").stdout)


if __name__ == "__main__":
    main()
