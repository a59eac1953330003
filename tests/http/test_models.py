"""Predicting, moving models in and out, and publishing them."""

import csv
import io
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import tensor_files
from harness import File, ServiceTest, endless_job, moons, small_job, to_csv


def labels(reply):
    return [prediction["label"] for prediction in reply["predictions"]]


class Predicting(ServiceTest):
    job = None

    def setUp(self):
        if not self.job:
            type(self).job = self.server.train(small_job(self.server.upload(moons())["id"], epochs=30))
        self.path = f"/v1/models/{self.job['id']}"

    def test_every_kind_of_body_gives_the_same_labels(self):
        rows = moons(20, seed=1)
        reply = self.server.predict(self.job["model"], rows)
        self.assertEqual((reply["model"], labels(reply)), (self.job["model"], [row["moon"] for row in rows]))
        for options in [
            {"body": {"dataset": self.server.upload(rows)["id"]}},
            {"body": to_csv(rows)},
            {"body": json.dumps(rows).encode()},
            {"body": "".join(json.dumps(row) + "\n" for row in rows).encode()},
            {"body": b"\xef\xbb\xbf" + json.dumps({"rows": rows}, indent=2).encode()},
            {"form": {"data": File(to_csv(rows))}},
        ]:
            self.assertEqual(labels(self.server.post(self.path + "/predict", **options)), labels(reply))

    def test_many_rows_give_what_few_do(self):
        rows = moons(50, seed=2)
        few = labels(self.server.predict(self.job["id"], rows))
        for times in [30, 200]:  # too many for the server's own threads, and too long for its memory
            self.assertEqual(labels(self.server.predict(self.job["id"], rows * times)), few * times)

    def test_a_model_too_large_for_the_cache_still_answers(self):
        server = self.start_server("--model-cache=0")
        model = server.post("/v1/models", self.server.request("GET", self.path + "/model.safetensors").body)["id"]
        expected = self.server.predict(self.job["id"], moons(3))["predictions"]
        self.assertEqual(server.predict(model, moons(3))["predictions"], expected)
        self.assertIn("traind_model_cache_bytes 0\n", server.request("GET", "/metrics").text)

    def test_csv_keeps_columns_and_carries_warnings_in_a_header(self):
        rows = [{"x": 0.5, "y": 1, "batch": "nöon\r\nX-Injected: 1", "customer": "=cmd()"}]
        for body in [{"rows": rows}, to_csv(rows)]:
            response = self.server.request("POST", self.path + "/predict?keep=customer", body, {"Accept": "text/csv"})
            self.assertEqual(response.headers["Content-Type"], "text/csv; charset=utf-8")
            self.assertEqual(next(csv.DictReader(io.StringIO(response.text)))["customer"], "'=cmd()")
            self.assertIn("nöon", json.loads(response.headers["Traind-Warnings"])[0]["detail"])
            self.assertEqual(
                (response.headers["Traind-Model"], response.headers["X-Injected"]), (self.job["model"], None)
            )

    def test_a_layer_gives_its_output(self):
        reply = self.server.predict(self.job["id"], moons(1), "?layer=dense_1")
        self.assertEqual(len(reply["predictions"][0]["output"]), 16)

    def test_a_reply_too_large_for_the_server_s_memory_comes_whole(self):
        dataset = self.server.upload([{**row, "moon": row["moon"] * 700} for row in moons()], "?types=moon:category")
        wordy = self.server.train(small_job(dataset["id"]))["id"]
        self.assertEqual(len(self.server.predict(wordy, moons(1000))["predictions"]), 1000)  # over 10 MB

    def test_evaluate_counts_what_predict_gets_right(self):
        rows = [{**row, "moon": "upper"} for row in moons(40, seed=3)]
        share = labels(self.server.predict(self.job["id"], rows)).count("upper") / 40
        for body in [{"rows": rows}, to_csv(rows)]:
            evaluation = self.server.post(self.path + "/evaluate", body)
            self.assertEqual(evaluation["rows"], 40)
            self.assertAlmostEqual(evaluation["metrics"]["accuracy"], share)

    def test_the_nan_that_python_writes_is_missing(self):
        row = moons(1)[0]
        with_nan = self.server.post(self.path + "/predict", json.dumps({"rows": [{**row, "x": float("nan")}]}).encode())
        self.assertEqual(
            with_nan["predictions"], self.server.predict(self.job["id"], [{**row, "x": None}])["predictions"]
        )

    def test_what_a_tree_could_not_hold_does_no_harm_in_an_unused_column(self):
        [row], odd = moons(1), {"id": 2**64 - 1, "note": "a\0b", "nested": {"key\0": [-(2**70)]}}
        expected = self.server.predict(self.job["id"], [row])["predictions"]
        for count in [1, 3000]:  # in the server, and in a child process
            self.assertEqual(self.server.predict(self.job["id"], [row | odd] * count)["predictions"], expected * count)
        kept = self.server.predict(self.job["id"], [row | odd], "?keep=id")["predictions"][0]["kept"]
        self.assertEqual(int(kept["id"]), 2**64 - 1)

    def test_wrong_bodies_are_named(self):
        for body, status, code in [
            (b'{"rows": [', 400, "invalid_json"),
            ({"rows": {"x": 1}}, 422, "invalid_inputs"),
            ({"rows": [], "dataset": "both"}, 422, "invalid_inputs"),
            ({"dataset": "dataset_none"}, 422, "dataset_not_found"),
            ({"rows": [{"other": 1}]}, 422, None),
            (b"", 422, "empty_body"),
            (b"new customers.csv", 422, "file_name_only"),
        ]:
            self.assert_problem(self.server.request("POST", self.path + "/predict", body), status, code)
        self.assert_problem(self.server.request("POST", "/v1/models/nobody/predict", {"rows": []}), 404)

    def test_variables_are_listed_and_found_by_name(self):
        listed = self.server.get(self.path + "/variables")["data"]
        self.assertEqual([("values" in variable) for variable in listed], [False] * 4)
        values = self.server.variables(self.job["id"])["dense_2/bias"]
        for name in ["dense_2/bias", "dense_2%2Fbias", "2/b"]:
            self.assertEqual(self.server.get(f"{self.path}/variables/{name}")["values"], values)
        self.assertNotIn("values", self.server.get(f"{self.path}/variables/{name}?values=false"))
        self.assert_problem(self.server.request("GET", self.path + "/variables/bias"), 422, mentions="dense_1/bias")

    def test_a_model_file_goes_out_and_in_unchanged(self):
        response = self.server.request("GET", self.path + "/model.safetensors")
        self.assertIn(self.job["model"], response.headers["Content-Disposition"])
        model = self.server.post("/v1/models", response.body)
        self.assertEqual((model["job"], model["bytes"], model["target"]), (None, len(response.body), "moon"))
        self.assertEqual(self.server.request("GET", f"/v1/models/{model['id']}/model.safetensors").body, response.body)

    def test_a_row_that_overflows_has_no_label_and_a_warning(self):
        reply = self.server.post(self.path + "/predict", {"rows": [{"x": 1e300, "y": -1e300, "batch": "early"}]})
        self.assertIsNone(reply["predictions"][0]["label"])
        self.assertIn("overflow", [warning["code"] for warning in reply["warnings"]])

    def test_a_damaged_model_file_is_refused(self):
        content, before = self.server.request("GET", self.path + "/model.safetensors").body, self.server.files()
        for damaged in [content[:-1] + bytes([content[-1] ^ 1]), content[:-9], b"", b"a,b\n1,2\n"]:
            self.assert_problem(self.server.request("POST", "/v1/models", damaged), 422)
        self.assertLessEqual(set(self.server.files()), set(before))

    def test_a_stored_file_that_is_damaged_is_never_sent(self):
        ours = self.server.request("GET", self.path + "/model.safetensors").body
        foreign = tensor_files.encode({"w": ("F32", [2], bytes(8))})  # it has no checksum of its own
        for content in [ours, foreign]:
            for damaged in [content[:-1] + bytes([content[-1] ^ 1]), content[:-4], b""]:
                model = self.server.post("/v1/models", content)["id"]
                (self.server.data / "models" / f"{model}.safetensors").write_bytes(damaged)
                for end in ["model.safetensors", "model.safetensors?layout=torch", "model.onnx", "variables"]:
                    response = self.server.request("GET", f"/v1/models/{model}/{end}")
                    self.assert_problem(response, 500, "damaged_model")
                self.server.delete(f"/v1/models/{model}")


class Publishing(ServiceTest):
    def setUp(self):
        self.dataset = self.server.upload(moons())["id"]

    def train(self, **changes):
        return self.server.train(small_job(self.dataset, **changes))

    def serving(self, reference):
        return self.server.predict(reference, moons(1))["model"]

    def test_a_list_gives_only_the_newest_versions(self):
        file = self.server.request("GET", f"/v1/models/{self.train()['model']}/model.safetensors").body
        for _ in range(21):
            self.server.put("/v1/models/many", {"model": self.server.post("/v1/models", file)["id"]})
        listed = self.server.get("/v1/models?limit=1")["data"][0]["versions"]
        every = self.server.get("/v1/models/many")["versions"]
        self.assertEqual((len(every), listed), (21, every[:20]))

    def test_versions_count_up_and_roll_back(self):
        first, second = (self.train(publish={"name": "moons"}) for _ in range(2))
        self.assertEqual(
            second["result"]["publish"], {"name": "moons", "version": 2, "score": None, "previous_score": None}
        )
        self.assertEqual([self.serving("moons"), self.serving("moons@1")], [second["model"], first["model"]])
        model = self.server.put("/v1/models/moons", {"model": "moons@1"})
        self.assertEqual((model["id"], model["name"], model["version"]), (first["model"], "moons", 1))
        self.assertEqual([(v["version"], v["is_current"]) for v in model["versions"]], [(2, False), (1, True)])
        self.assertEqual(self.serving("moons"), first["model"])
        published = [model["id"] for model in self.server.get("/v1/models?published=true")["data"]]
        self.assertEqual((first["model"] in published, second["model"] in published), (True, False))

    def test_a_version_number_is_never_used_again(self):
        job = self.train(publish={"name": "again"})
        self.assert_problem(self.server.request("DELETE", "/v1/models/again@1"), 409, "model_published")
        self.server.delete(f"/v1/jobs/{job['id']}")
        self.assertEqual(self.serving("again"), job["model"])
        self.server.delete("/v1/models/again")
        for reference in ["again", "again@1"]:
            self.assert_problem(self.server.request("GET", f"/v1/models/{reference}"), 404)
        self.assertEqual(self.server.put("/v1/models/again", {"model": job["model"]})["version"], 2)

    def test_names_follow_their_rule(self):
        body = {"model": self.train()["id"]}
        for name in ["Upper", "job_x", "model_x", "-x", "a@1", "a%20b", "..", "x" * 64]:
            self.assert_problem(self.server.request("PUT", f"/v1/models/{name}", body), 422, "invalid_name")
        self.assert_problem(self.server.request("PUT", "/v1/models/fine", {"model": "none"}), 422, "model_not_found")
        self.assert_problem(self.server.request("PUT", "/v1/models/fine", {}), 422, "invalid_publication")

    def test_only_a_better_model_is_published(self):
        held_out = {"dataset": self.server.upload(moons(seed=5))["id"]}
        weak, strong, weak_again = (
            self.train(epochs=epochs, validation=held_out, publish={"name": "best", "if_better": "loss"})
            for epochs in (1, 20, 1)
        )
        weak_loss, strong_loss = (job["result"]["validation"]["log_loss"] for job in (weak, strong))
        self.assertEqual([job["result"]["publish"]["version"] for job in (weak, strong, weak_again)], [1, 2, None])
        self.assertEqual(weak_again["result"]["publish"]["score"], weak_loss)
        self.assertAlmostEqual(weak_again["result"]["publish"]["previous_score"], strong_loss, 5)
        self.assertEqual(self.serving("best"), strong["model"])

    def test_a_comparison_needs_validation_rows_and_their_metric(self):
        publish = {"name": "fair", "if_better": "auc"}
        for changes in [{"validation": {"fraction": 0}}, {"target": "x"}]:
            response = self.server.request("POST", "/v1/jobs", small_job(self.dataset, publish=publish, **changes))
            self.assert_mistakes(response, "/publish/if_better")

    def test_a_model_that_cannot_be_compared_stays_published(self):
        other = self.server.upload([{"size": index, "price": 2 * index + index % 3} for index in range(1, 200, 3)])[
            "id"
        ]
        first = self.server.train(small_job(other, target="price", features=["size"], publish={"name": "other"}))
        outcome = self.train(publish={"name": "other", "if_better": "loss"})["result"]["publish"]
        self.assertEqual((outcome["version"], outcome["previous_score"]), (None, None))
        self.assertTrue(outcome["detail"])
        self.assertEqual(self.server.get("/v1/models/other")["id"], first["model"])

    def test_a_model_that_a_job_starts_from_is_kept(self):
        first = self.train()
        spec = endless_job(self.dataset, model=first["spec"]["model"], init={"from": first["id"]})
        job = self.server.submit(spec)
        for path in [f"/v1/models/{first['model']}", f"/v1/jobs/{first['id']}"]:
            self.assert_problem(self.server.request("DELETE", path), 409, "in_use", job)
        self.server.post(f"/v1/jobs/{job}/cancel")
        self.server.delete(f"/v1/models/{first['model']}")
        self.assertEqual(self.server.job(first["id"]), first)

    def test_no_prediction_fails_while_a_name_moves_and_old_models_go(self):
        content = self.server.request("GET", f"/v1/models/{self.train()['id']}/model.safetensors").body
        done, published = threading.Event(), []

        def switch():
            published.append(self.server.post("/v1/models", content)["id"])
            self.server.put("/v1/models/live", {"model": published[-1]})

        def predict(body):
            answered = set()
            while not done.is_set():
                answered.add(self.server.post("/v1/models/live/predict", body)["model"])
            return answered

        switch()
        with ThreadPoolExecutor(2) as pool:
            clients = [pool.submit(predict, body) for body in [{"rows": moons(1)}, to_csv(moons(2))]]
            try:
                for _ in range(8):
                    switch()
                    self.server.delete(f"/v1/models/{published[-2]}")
            finally:
                done.set()
            for client in clients:
                self.assertLessEqual(client.result(), set(published))
