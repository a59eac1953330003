"""What the service does with one GPU, which may be a real one: `make test-standin` and the bundle both run these."""

from test_pretrained_jobs import reviews

from folders import files_of
from harness import ServiceTest, endless_job, moons, network, small_job, to_csv
from workbooks import zipped


class GpuTest(ServiceTest):
    flags = ("--workers=4", "--cores=4")

    def weights(self, job):
        return self.server.request("GET", f"/v1/models/{job['model']}/model.safetensors").body

    def assert_predictions_agree(self, ours, theirs, places):
        for our, their in zip(ours, theirs, strict=True):
            for label, probability in our["probabilities"].items():
                self.assertAlmostEqual(probability, their["probabilities"][label], places)


class Sharing(GpuTest):
    def test_a_job_beside_another_has_the_bits_of_one_alone(self):
        dataset = self.server.upload(moons(60))["id"]
        alone = self.server.train(small_job(dataset, device="cuda"))
        neighbour = self.server.submit(endless_job(dataset, device="cuda", model=network(4, 1)))
        self.server.wait_for_step(neighbour)
        self.assertEqual(self.weights(self.server.train(small_job(dataset, device="cuda"))), self.weights(alone))
        self.assertEqual(self.server.post(f"/v1/jobs/{neighbour}/cancel")["state"], "cancelled")

    def test_folds_side_by_side_have_the_bits_of_folds_in_turn(self):
        spec = small_job(self.server.upload(moons(60))["id"], device="cuda", validation={"folds": 3})
        together, in_turn = self.server.train(spec), self.server.train({**spec, "threads": 1})
        self.assertEqual((together["spec"]["threads"], together["spec"]["threads_per_fit"]), (3, 1))
        self.assertEqual(self.weights(together), self.weights(in_turn))

    def test_a_blend_has_its_trees_on_the_cpu_and_trains_again_from_its_spec(self):
        model = {"type": "auto", "candidates": ["shallow", "linear", "sparse"], "weights": [1, 1, 1]}
        spec = {"dataset": self.server.upload(moons(60))["id"], "target": "moon", "model": model, "device": "cuda"}
        job = self.server.train({**spec, "validation": {"folds": 2}, "training": {"epochs": 2}})
        self.assertEqual([job["spec"][key] for key in ("device", "tf32", "bf16", "threads")], ["cuda", True, False, 4])
        self.assertCountEqual([it["type"] for it in job["result"]["members"]], ["trees", "linear", "network"])
        again = self.server.train({**job["spec"], "threads": 1})
        self.assertEqual(self.weights(again), self.weights(job))


class Embedding(GpuTest):
    def test_a_head_learns_the_same_from_a_gpu_s_embeddings(self):
        backbone = self.server.post("/v1/models", zipped(files_of("bert")))["id"]
        spec = {
            "dataset": self.server.upload(reviews(24))["id"],
            "target": "mood",
            "features": ["text"],
            "model": {"type": "ridge_classifier"},  # the CPU fits it, so only the embeddings differ
            "preprocessing": {"columns": {"text": {"encoding": "embedding", "from": backbone}}},
        }
        on_cpu, on_gpu = (self.server.train({**spec, "device": device}) for device in ("cpu", "cuda"))
        self.assertNotEqual(self.weights(on_cpu), self.weights(on_gpu))
        self.assert_predictions_agree(
            *(self.server.predict(job["model"], reviews(6, seed=1))["predictions"] for job in (on_cpu, on_gpu)), 3
        )


def heavy_prediction(server):
    """The path and the rows of a request for which the model is worth a GPU. It asks only for the first layer's output,
    so that the stand-in has little to do."""
    model = network(2, 2000, 2000, 1)
    model["layers"][0]["name"] = "first"
    job = server.train(small_job(server.upload(moons(40))["id"], 0, model=model, device="cpu"))
    return f"/v1/models/{job['model']}/predict?layer=first", moons(12000)


class Predicting(GpuTest):
    flags = ("--cores=1",)

    def test_only_a_large_request_goes_to_the_gpu_and_it_answers_as_the_cpu(self):
        path, rows = heavy_prediction(self.server)
        on_cpu = self.server.post(path, to_csv(rows[-300:]))["predictions"]
        self.assertEqual(self.server.events("predicted_on_gpu"), [])
        on_gpu = self.server.post(path, to_csv(rows))["predictions"]
        self.assertEqual((len(on_gpu), len(self.server.events("predicted_on_gpu"))), (len(rows), 1))
        for ours, theirs in zip(on_gpu[-300:], on_cpu, strict=True):
            self.assertAlmostEqual(sum(ours["output"]), sum(theirs["output"]), 5)
        self.assertFalse(self.server.get("/v1/system")["devices"][1]["busy"])
