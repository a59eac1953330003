"""The command line, and training with no server."""

import csv
import io
import json
import os
import signal
import subprocess

from harness import PATIENCE, TRAIND, ServiceTest, child_environment, moons, small_job, to_csv, traind


class Usage(ServiceTest):
    def test_help_and_version(self):
        self.assertRegex(traind("--version").stdout, r"^traind \d+\.\d+\.\d+\n$")
        self.assertIn("--webhook-allow", traind("--help").stdout)
        for_train = traind("train", "--help").stdout
        self.assertEqual(("--out" in for_train, "--listen" in for_train), (True, False))

    def test_mistakes_name_their_cure(self):
        for arguments, words in [
            ([], "traind serve"),
            (["srve"], 'did you mean "serve"'),
            (["serve", "--worker", "2"], 'did you mean "workers"'),
            (["serve", "-w", "2"], "no option -w"),
            (["--verbose"], "see traind --help"),
            (["predict", "--exact-text=no"], "takes no value"),
            (["recover", "one", "two"], "traind recover [ID]"),
            (["predict", "--", "--one", "--two", "--three"], "MODEL.safetensors FILE"),
            (["help"], "see traind --help"),
            (["serve", "--port", "9000"], "choose from listen, "),
            (["train", "--target", "moon"], "--data FILE"),
            (["train", "job.json", "--out", "model.onnx"], "writes safetensors"),
            (["serve", "--workers", "0"], "from 1 to 1024"),
            (["serve", "--max-upload=1X"], "as in 500M"),
            (["serve", "--listen"], "needs a value"),
            (["serve", "--tls-key", "key.pem"], "go together"),
            (["serve", "--log-level=debug"], "info, warning or error"),
            (["serve", "--token-file", __file__], "several lines"),
            (["serve", "--listen=127.0.0.1:0", "--webhook-allow=http://127.0.0.1/hook"], "one HOST or HOST:PORT"),
            (["train", "job.json", "--out", "."], "is a folder"),
            (["train", "job.json", "--read", "delimiter"], "OPTION=VALUE"),
            (["predict", "model.safetensors"], "MODEL.safetensors FILE"),
            (["predict", "model.safetensors", "rows.csv", "--read", "delimeter=;"], 'did you mean "delimiter"'),
        ]:
            done = traind(*arguments, cwd=self.temporary_folder())
            self.assertEqual((done.returncode, done.stdout), (2, ""), arguments)
            self.assertIn(words, done.stderr)

    def test_an_address_that_cannot_be_had_is_named(self):
        for address, words in [("8080", "takes HOST:PORT"), (f"127.0.0.1:{self.server.port}", "already in use")]:
            done = traind("serve", "--listen", address, cwd=self.temporary_folder())
            self.assertEqual((done.returncode, words in done.stderr), (1, True), done.stderr)

    def test_a_token_that_would_not_protect_the_service_is_refused(self):
        folder = self.temporary_folder()
        serve = ["serve", "--listen=127.0.0.1:0"]
        for token, words in [(b"a" * 15, "under 16"), ("é".encode() * 8, "under 16"), (b"a" * 20 + b"\0b", "NUL")]:
            (folder / "token").write_bytes(token)
            done = traind(*serve, "--token-file=token", cwd=folder)
            self.assertEqual((done.returncode, words in done.stderr), (2, True), done.stderr)
        for variable, value in [("TRAIND_TOKEN", "s3cret"), ("TRAIND_TOKENFILE", "token"), ("TRAIND_TOKEN_FILE", "")]:
            done = traind(*serve, cwd=folder, environment={variable: value})
            self.assertEqual((done.returncode, f"{variable} is set" in done.stderr), (2, True), done.stderr)
            self.assertNotIn("s3cret", done.stderr)
        self.assertFalse((folder / "traind-data").exists())

    def test_a_flag_overrules_its_variable(self):
        environment = {"TRAIND_WORKERS": "5", "TRAIND_MAX_UPLOAD": "2k"}
        system = self.start_server("--workers", "3", environment=environment).get("/v1/system")
        self.assertEqual((system["workers"]["limit"], system["limits"]["upload_bytes"]), (3, 2048))


class WithNoServer(ServiceTest):
    def setUp(self):
        self.folder = self.temporary_folder()
        (self.folder / "moons.csv").write_bytes(to_csv(moons()))

    def train(self, spec, **options):
        (self.folder / "job.json").write_text(json.dumps({key: spec[key] for key in spec if key != "dataset"}))
        return traind(
            "train", "job.json", "--data", "moons.csv", "--out", "out.safetensors", cwd=self.folder, **options
        )

    def listing(self):
        return sorted(path.name for path in self.folder.iterdir())

    def test_it_trains_and_predicts_as_the_service_does(self):
        spec = small_job(self.server.upload(moons())["id"], epochs=10)
        served, done = self.server.train(spec), self.train(spec)
        self.assertIn("100.0% Done. epoch 10/10", done.stderr)
        self.assertEqual(json.loads(done.stdout)["validation"], served["result"]["validation"])
        self.assertEqual(self.listing(), ["job.json", "moons.csv", "out.safetensors"])

        predicted = traind("predict", "out.safetensors", "moons.csv", "--keep=batch", cwd=self.folder).stdout
        path = f"/v1/models/{served['id']}/predict?keep=batch"
        expected = self.server.request("POST", path, to_csv(moons()), {"Accept": "text/csv"}).text
        self.assertEqual(predicted.splitlines(), expected.splitlines())
        self.assertEqual(len(list(csv.DictReader(io.StringIO(predicted)))), 200)

    def test_a_target_is_enough_and_a_person_is_told_how_it_went(self):
        (self.folder / "titled.csv").write_bytes(b"Moons\n\n" + to_csv(moons(8)))
        arguments = ["train", "--data", "titled.csv", "--target", "moon"]
        piped = traind(*arguments, cwd=self.folder)
        self.assertRegex(
            piped.stderr, r"(?s)^warning: skipped above the table.*\nbaseline .*wrote model.safetensors\n$"
        )
        self.assertLessEqual(piped.stderr.count("% "), 10)
        self.assertIn("baseline", json.loads(piped.stdout))

        screen, terminal = os.openpty()
        options = {"cwd": self.folder, "env": child_environment(), "timeout": PATIENCE}
        with open(screen, "rb", buffering=0) as shown, open(terminal, "wb") as output:
            subprocess.run([TRAIND, *arguments], stdout=output, stderr=output, check=True, **options)
            text = b""
            while b"wrote" not in text:
                text += shown.read(1 << 16)
        self.assertIn(b"\r[....................] 100.0% Done.", text)
        self.assertNotIn(b"{", text)

    def test_each_mistake_is_told_once_and_so_is_what_needs_a_server(self):
        spec = {"target": "moon", "seed": "one", "threads": 0, "publish": {"name": "moons"}}
        (self.folder / "job.json").write_text(json.dumps(spec))
        said = traind("train", "job.json", "--data=moons.csv", cwd=self.folder).stderr
        self.assertEqual([said.count(words) for words in ("/seed", "/threads", "without a server")], [1, 1, 1], said)

    def test_the_wrong_file_is_named_and_no_input_is_overwritten(self):
        for arguments, words in [
            (["train", "moons.csv"], "moons.csv: not valid JSON"),
            (["predict", "moons.csv", "model.safetensors"], "moons.csv: not a valid safetensors"),
            (["train", "--target=moon", "--data=x=moons.csv", "--out=./moons.csv"], "would overwrite"),
        ]:
            self.assertIn(words, traind(*arguments, cwd=self.folder).stderr)
        self.assertEqual((self.folder / "moons.csv").read_bytes(), to_csv(moons()))

    def test_a_spec_names_files_where_it_would_name_ids(self):
        first = json.loads(self.train(small_job(None, epochs=10, validation={"dataset": "moons.csv"})).stdout)
        (self.folder / "out.safetensors").rename(self.folder / "first.safetensors")
        changes = {"validation": {"dataset": "moons.csv"}, "init": {"from": "first.safetensors"}}
        second = json.loads(self.train(small_job(None, epochs=0, **changes)).stdout)
        self.assertEqual(second["validation"], first["validation"])

    def test_ctrl_c_before_training_keeps_the_old_file(self):
        def leave_interrupt_pending():
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            signal.raise_signal(signal.SIGINT)

        (self.folder / "out.safetensors").write_bytes(b"old")
        done = self.train(small_job(None), preexec_fn=leave_interrupt_pending)
        self.assertEqual((done.returncode, "no model was written" in done.stderr), (1, True), done.stderr)
        self.assertEqual((self.folder / "out.safetensors").read_bytes(), b"old")

    def test_a_wrong_spec_is_pointed_at_and_leaves_nothing(self):
        done = self.train(small_job(None, epochs=-1))
        self.assertEqual(done.returncode, 1)
        self.assertIn("/training/epochs: ", done.stderr)
        self.assertEqual(self.listing(), ["job.json", "moons.csv"])
