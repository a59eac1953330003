"""The two promises: what a release offered keeps working, and what it stored opens whole. See record_release.py."""

import json
import math
import re
import subprocess

from harness import ROOT, ServiceTest, eventually, traind

RELEASES = sorted((ROOT / "tests/releases").iterdir())
PROSE = {"description", "summary", "title", "info", "examples"}
REQUEST_PARTS = {"requestBody", "parameters", "JobSpec", "SweepSpec", "DataForm", "JobForm", "Inputs", "Publication"}
MAY_GROW, MAY_SHRINK = re.compile(r"(exclusiveM|m)ax[a-zA-Z]+"), re.compile(r"(exclusiveM|m)in[a-zA-Z]+")


def losses_in_document(old, new, where="", is_request=False):
    """What an OpenAPI document no longer offers. Wider bounds are no loss, but a request's new demands are."""
    if isinstance(old, list) and isinstance(new, list):
        for item in old:
            if all(any(losses_in_document(item, other, where, is_request)) for other in new):
                yield f"{where} has lost {item!r:.200}"
    elif isinstance(old, dict) and isinstance(new, dict):
        yield from losses_in_object(old, new, where, is_request)
    elif old != new:
        yield f"{where} was {old!r:.200}, and is {new!r:.200}"


def losses_in_object(old, new, where, is_request):
    holds_names = where.endswith("/properties")
    for key, value in old.items():
        is_bound = not holds_names and (MAY_GROW.fullmatch(key) or MAY_SHRINK.fullmatch(key))
        if is_bound and (new.get(key, value) - value) * (1 if MAY_GROW.fullmatch(key) else -1) < 0:
            yield f"{where}/{key} is narrower than {value}"
        elif not is_bound and (holds_names or key not in PROSE) and not (is_request and key == "required"):
            inner_is_request = is_request or key in REQUEST_PARTS
            yield from losses_in_document(value, new.get(key), f"{where}/{key}", inner_is_request)
    demands = [new.get("required") or [], old.get("required") or []]
    demanded, before = ({True} if demand is True else set(demand) for demand in demands)
    if is_request and not holds_names and demanded - before:
        yield f"{where} now requires {demanded - before}"


def losses_in_reply(old, new, where):
    """A reply may gain fields and warnings, and other kernels may round a prediction differently."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            if key not in new:
                yield f"{where} has lost {key}"
            elif key != "warnings" or not where.endswith("/predict"):
                yield from losses_in_reply(value, new[key], f"{where}/{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from losses_in_reply(*pair, f"{where}/{index}")
    elif "/predict/" in where and isinstance(old, float) and isinstance(new, (int, float)):
        if not math.isclose(old, new, rel_tol=1e-4, abs_tol=1e-5):
            yield f"{where} was {old}, and is {new}"
    elif old != new:
        yield f"{where} was {old!r:.200}, and is {new!r:.200}"


def options_in(help_text):
    """(command, option, stated default)"""
    return {
        (section.split()[1], *found)
        for section in help_text.split("\n\n")
        for found in re.findall(r"^  (--\S+) .*?(?:\(default: (\S+)\))?$", section, re.MULTILINE)
    }


class Promises(ServiceTest):
    def test_no_route_field_or_default_has_gone(self):
        document = self.server.get("/openapi.json")
        self.assertTrue(RELEASES)
        for release in RELEASES:
            self.assertEqual(list(losses_in_document(json.loads((release / "openapi.json").read_text()), document)), [])

    def test_no_option_has_gone(self):
        for release in RELEASES:
            old = options_in((release / "help.txt").read_text())
            self.assertIn(("serve", "--listen", "127.0.0.1:8080"), old)
            self.assertEqual(old - options_in(traind("--help").stdout), set())

    def test_a_loss_would_be_noticed(self):
        def operation(**schema):
            return {"requestBody": {"schema": {"type": "object", "properties": {"title": {"maximum": 5}}, **schema}}}

        kept = [operation(), operation(description="new"), operation(properties={"title": {}, "more": {}})]
        lost = [
            {},
            operation(properties={}),
            operation(properties={"title": {"maximum": 4}}),
            operation(required=["title"]),
        ]
        self.assertEqual([any(losses_in_document(operation(), new)) for new in kept + lost], [False] * 3 + [True] * 4)

    def test_a_data_directory_opens_predicts_and_resumes(self):
        for release in RELEASES:
            folder = self.temporary_folder()
            subprocess.run(["tar", "--no-same-owner", "-xf", release / "stored.tar.xz", "-C", folder], check=True)
            record = json.loads((folder / "record.json").read_text())
            server = self.start_server("--workers=1", data=folder / "data")
            self.assert_resumes(server, record)
            for method, path, body, reply in record["replies"]:
                self.assertEqual(list(losses_in_reply(reply, server.expect(method, path, body), path)), [])
            server.stop()
            checked = traind("check", "--data-dir", folder / "data")
            self.assertEqual(checked.returncode, 0, checked.stdout + checked.stderr)

    def assert_resumes(self, server, record):
        running, folded = record["running"], record["folded"]
        server.wait_for_step(running, server.job(running)["progress"]["step"] + 1)
        job = server.post(f"/v1/jobs/{running}/stop?wait=100")
        self.assertEqual((job["state"], job["warnings"]), ("succeeded", []))
        eventually(lambda: server.job(folded)["state"] != "queued")
        server.request("POST", f"/v1/jobs/{folded}/stop")
        self.assertNotIn("damaged_checkpoint", str(server.wait(folded)["warnings"]))
        for job, epochs in record["epochs"].items():
            self.assertEqual(server.job(job)["state"], "succeeded")
            # With their seconds, which a fresh start would not repeat.
            self.assertEqual(server.get(f"/v1/jobs/{job}/metrics")["epochs"][: len(epochs)], epochs)
        self.assertEqual(server.wait(record["queued"])["state"], "succeeded")
