"""`traind pull`, against a hub of our own on this machine."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from folders import TEXTS, files_of, record
from harness import traind
from modelling import ModellingTest

WEIGHTS = "model.safetensors"


class HubHandler(BaseHTTPRequestHandler):
    """As the real one, it sends the weights from another origin, and has their checksum on the redirect."""

    def log_message(self, *arguments):
        pass

    def reply(self, status, headers, content=b"", sent=None):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content[:sent])

    def do_GET(self):
        hub, name = self.server.hub, self.path.removeprefix("/owner/Tiny/resolve/main/")
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        content = hub.files.get(name)
        hub.requests.append((self.server is hub.storage, name, start, self.headers.get("Authorization")))
        if content is None:
            self.reply(hub.absent, {})
        elif name != WEIGHTS:
            tag = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
            self.reply(200, {"ETag": f'W/"{tag}"'}, content)
        elif self.server is not hub.storage:
            location = f"http://localhost:{hub.storage.server_port}{self.path}"
            self.reply(302, {"Location": location, "X-Linked-ETag": f'"{hashlib.sha256(content).hexdigest()}"'})
        else:
            headers = {"ETag": f'"{"0" * 64}"', "Content-Range": f"bytes {start}-{len(content) - 1}/{len(content)}"}
            self.reply(206 if start else 200, headers, hub.spoil(content)[start:], hub.most_sent)


class Hub:
    def __init__(self, test, files):
        self.files, self.requests, self.absent, self.most_sent, self.spoil = files, [], 404, None, lambda it: it
        self.front, self.storage = (ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) for _ in range(2))
        for server in (self.front, self.storage):
            server.hub = self
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            test.addCleanup(server.server_close)
            test.addCleanup(server.shutdown)


class Pull(ModellingTest):
    def setUp(self):
        self.hub = Hub(self, {**files_of("bert"), "README.md": b"---\ntags: []\nlicense: apache-2.0\n---\n"})
        self.cache = self.temporary_folder()

    def pull(self, *arguments, name="owner/Tiny", server=None):
        endpoint = f"http://127.0.0.1:{self.hub.front.server_port}"
        environment = {
            "HF_ENDPOINT": endpoint,
            "HF_TOKEN": "secret",
            "XDG_CACHE_HOME": str(self.cache),
            "no_proxy": "*",
        }
        return traind("pull", name, "--url", (server or self.server).url, *arguments, environment=environment)

    def assert_works(self, name):
        found = self.server.predict(name, [{"text": TEXTS[0]}])["predictions"][0]["output"]
        self.assert_close(found, record()["bert"]["outputs"][0], 2e-5)

    def assert_fails(self, done, words):
        self.assertNotEqual(done.returncode, 0)
        self.assertIn(words, done.stderr)

    def test_it_publishes_and_tells_the_licence_and_the_token_stays_with_the_hub(self):
        done = self.pull()
        self.assertRegex(done.stdout, r"licence: apache-2.0.*\npublished model_\w+ as tiny@1", done.stderr)
        self.assert_works("tiny")
        tokens = {(is_storage, token) for is_storage, *_, token in self.hub.requests}
        self.assertEqual(tokens, {(False, "Bearer secret"), (True, None)})
        self.assertEqual([path for path in self.cache.rglob("*") if path.is_file()], [])

    def test_it_goes_on_from_a_download_that_broke_off(self):
        self.hub.most_sent = 1001
        self.assertNotEqual(self.pull("--as", "resumed").returncode, 0)
        self.hub.most_sent, self.hub.requests = None, []
        self.assertEqual(self.pull("--as", "resumed").returncode, 0)
        self.assertEqual([start for is_storage, _, start, _ in self.hub.requests if is_storage], [4000])
        self.assert_works("resumed")

    def test_a_file_that_is_not_the_hubs_is_never_used(self):
        self.hub.spoil = lambda content: content[:-1] + bytes([content[-1] ^ 1])
        self.assert_fails(self.pull("--as", "spoilt"), "checksum")
        self.assertEqual(self.server.request("GET", "/v1/models/spoilt").status, 404)

    def test_what_cannot_work_is_told_before_the_weights_are_fetched(self):
        self.assert_fails(self.pull(name="../owner"), "no name of a model")
        self.assert_fails(self.pull("--as", "No/Name"), "cannot name a model")
        self.assert_fails(self.pull(name="owner/other"), "has no model owner/other")
        self.hub.files["config.json"] = b'{"model_type": "quokka"}'
        self.assert_fails(self.pull(), "quokka")
        self.hub.absent = 401
        self.assert_fails(self.pull(name="owner/gated"), "HF_TOKEN")
        self.assertNotIn(WEIGHTS, [name for _, name, *_ in self.hub.requests])

    def test_shards_go_to_a_file_and_a_pickle_nowhere(self):
        weights, out = self.hub.files.pop(WEIGHTS), self.cache / "tiny.safetensors"
        self.assert_fails(self.pull("--out", out), "pickle")
        shard = "model-00001-of-00001.safetensors"
        self.hub.files |= {shard: weights, f"{WEIGHTS}.index.json": json.dumps({"weight_map": {"a": shard}}).encode()}
        self.assertEqual(self.pull("--out", out).returncode, 0)
        self.assert_works(self.server.post("/v1/models", out.read_bytes())["id"])

    def test_a_service_with_a_token(self):
        server = self.start_server(token="a-token-that-is-long-enough")
        self.assert_fails(self.pull(server=server), "401")
        self.assertEqual(self.pull("--token-file", server.folder / "token", server=server).returncode, 0)
