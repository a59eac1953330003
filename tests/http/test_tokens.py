"""Scoped tokens: what each may do, directly and indirectly."""

import re

from harness import File, ServiceTest, moons, small_job, to_csv

ADMIN = "the-token-of-the-file"
OPEN = {"get_health", "get_page", "get_asset"}
FOLLOW = {"get_job", "get_metrics", "stream_progress", "get_sweep"}
ALLOWED = {
    "predict": {"predict", "evaluate"},
    "read": FOLLOW
    | {"get_summary", "get_forecast", "list_held_out_predictions", "get_curves", "get_misses"}
    | {"list_datasets", "get_dataset", "get_rows", "list_jobs", "list_sweeps", "get_system", "get_prometheus"}
    | {"list_models", "get_model", "get_name_history", "list_variables", "get_variable", "get_safetensors", "get_onnx"},
    "train": FOLLOW
    | {"create_dataset", "submit_job", "validate_job", "cancel_job", "stop_job", "submit_sweep", "cancel_sweep"}
    | {"upload_model", "publish_model"},
}


def bearer(token):
    return {"Authorization": f"Bearer {token['token']}"}


class Tokens(ServiceTest):
    def setUp(self):
        self.locked = self.start_server(token=ADMIN)

    def make(self, *scopes, name="a client"):
        return self.locked.post("/v1/tokens", {"name": name, "scopes": scopes})

    def test_each_scope_opens_just_its_routes_as_the_document_says(self):
        operations = [
            (method.upper(), re.sub(r"[{}]", "", path), operation)
            for path, methods in self.locked.contract.document["paths"].items()
            for method, operation in methods.items()
            if operation["operationId"] not in OPEN
        ]
        everything = {operation["operationId"] for _, _, operation in operations}
        for scope, expected in {**ALLOWED, "admin": everything}.items():
            headers, let_in = bearer(self.make(scope)), set()
            for method, path, operation in operations:
                response = self.locked.request(method, path, headers=headers)
                self.assertEqual(response.status != 403, {"token": [scope]} in operation["security"], (scope, path))
                if response.status == 403:
                    self.assert_problem(response, 403, "insufficient_scope", "a client")
                    self.assertIn('error="insufficient_scope"', response.headers["WWW-Authenticate"])
                else:
                    let_in.add(operation["operationId"])
            self.assertEqual(let_in, expected | {"get_openapi"}, scope)

    def test_predicting_reads_no_stored_rows_and_no_layer(self):
        dataset = self.locked.upload(moons())["id"]
        model = f"/v1/models/{self.locked.train(small_job(dataset))['id']}"
        predicts, reads_too = bearer(self.make("predict")), bearer(self.make("predict", "read"))
        for options in [{"body": {"rows": moons(2)}}, {"body": to_csv(moons(2))}]:
            for action in ["predict?keep=x", "evaluate"]:
                self.locked.post(f"{model}/{action}", headers=predicts, **options)
        for action, options in [
            ("predict?keep=x,y,moon", {"body": {"dataset": dataset}}),
            ("evaluate", {"body": {"dataset": dataset}}),
            ("predict?layer=dense_1", {"body": {"rows": moons(2)}}),
            ("predict", {"form": {"data": File(to_csv(moons(2))), "layer": "dense_1"}}),
        ]:
            response = self.locked.request("POST", f"{model}/{action}", headers=predicts, **options)
            self.assert_problem(response, 403, "insufficient_scope", "read")
            self.locked.post(f"{model}/{action}", headers=reads_too, **options)
        unknown = self.locked.request("POST", f"{model}/predict", {"dataset": "dataset_x"}, predicts)
        self.assert_problem(unknown, 403)
        padded = f'{{"dataset": "{dataset}"{" " * 300000}}}'.encode()
        self.assert_problem(self.locked.request("POST", f"{model}/predict", padded, predicts), 422, "invalid_inputs")

    def test_a_token_is_shown_once_survives_a_kill_and_ends_when_revoked(self):
        server, token = self.locked, self.make("read", name='night "shift"')
        self.assertEqual(server.get("/v1/tokens")["data"], [{key: token[key] for key in token if key != "token"}])
        server.kill()
        server.start()
        server.get("/v1/jobs", headers=bearer(token))
        self.assert_problem(server.request("DELETE", f"/v1/tokens/{token['token']}"), 404, "token_not_found")
        server.delete(f"/v1/tokens/{token['id']}")
        self.assert_problem(server.request("GET", "/v1/jobs", headers=bearer(token)), 401, "unauthorized")
        self.assert_problem(server.request("DELETE", f"/v1/tokens/{token['id']}"), 404, "token_not_found")
        server.stop()
        logged = {
            (each["path"], each["status"], each.get("token"), each.get("token_id")) for each in server.events("request")
        }
        self.assertLessEqual(
            {
                ("/v1/jobs", 200, 'night "shift"', token["id"]),
                (f"/v1/tokens/{token['id']}", 204, "--token-file", None),
                ("/v1/jobs", 401, None, None),
            },
            logged,
        )
        self.assertEqual([each["token_id"] for each in server.events("token_revoked")], [token["id"]])
        for path in server.folder.rglob("*"):
            self.assertFalse(path.is_file() and token["token"].encode() in path.read_bytes(), path)

    def test_a_wrong_request_makes_no_token(self):
        for body in [
            [],
            {"name": "x"},
            {"name": "x", "scopes": []},
            {"name": "x", "scopes": "read"},
            {"name": "x", "scopes": ["read", "write"]},
            {"name": "", "scopes": ["read"]},
            {"name": "--token-file", "scopes": ["read"]},
            {"name": "x" * 101, "scopes": ["read"]},
            {"name": "x", "scopes": ["read"], "expires_at": "2030-01-01"},
        ]:
            self.assert_problem(self.locked.request("POST", "/v1/tokens", body), 422, "invalid_token")
        self.assertEqual(self.locked.get("/v1/tokens")["data"], [])

    def test_an_open_service_makes_none_and_holds_old_ones_to_their_scopes(self):
        token = self.make("predict")
        self.locked.stop()
        server = self.start_server(data=self.locked.data)
        response = server.request("POST", "/v1/tokens", {"name": "for later", "scopes": ["admin"]})
        self.assert_problem(response, 409, "service_is_open", "--token-file")
        self.assert_problem(server.request("GET", "/v1/jobs", headers=bearer(token)), 403, "insufficient_scope")
        server.delete(f"/v1/tokens/{token['id']}")
