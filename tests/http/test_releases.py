"""The two promises: what a release offered keeps working, but for the breaks that docs/changelog.md lists, and what it
stored opens whole. See record_release.py."""

import contextlib
import json
import math
import re
import sqlite3
import subprocess

from harness import ROOT, ServiceTest, eventually, traind

RELEASES = sorted((ROOT / "tests/releases").iterdir())
PROSE = {"description", "summary", "title", "info", "examples"}
REQUEST_PARTS = {"requestBody", "parameters", "JobSpec", "SweepSpec", "DataForm", "JobForm", "Inputs", "Publication"}
MAY_GROW, MAY_SHRINK = re.compile(r"(exclusiveM|m)ax[a-zA-Z]+"), re.compile(r"(exclusiveM|m)in[a-zA-Z]+")


def losses_in_document(old, new, where="", is_request=False):
    """What an OpenAPI document no longer offers. Wider bounds or types are no loss, but new demands are."""
    if isinstance(old, list) and isinstance(new, list):
        for item in old:
            if all(any(losses_in_document(item, other, where, is_request)) for other in new):
                yield f"{where} has lost {item!r:.200}"
    elif is_request and isinstance(old, dict) and isinstance(new, dict) and "type" in old and "anyOf" in new:
        yield from losses_in_document([old], new["anyOf"], where, is_request)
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


def breaks_since(version, changelog):
    """The `<!-- breaks: TEXT -->` of the upgrade steps that come after that release."""
    later = changelog[: changelog.index(f"\n## {version}\n")]
    steps = re.findall(r"^### Upgrading\n(.*?)(?=^##|\Z)", later, re.MULTILINE | re.DOTALL)
    return re.findall(r"<!-- breaks: (.+?) -->", "".join(steps))


def disagreements(kind, losses, breaks):
    """The losses that no break lists, and the breaks of this kind that are no loss. A break is the start of a loss."""
    losses = [f"{kind} {loss}" for loss in losses]
    breaks = [text for text in breaks if text.split()[0] == kind]
    unlisted = [loss for loss in losses if not loss.startswith(tuple(breaks))]
    return unlisted + [f"nothing breaks {text}" for text in breaks if not any(loss.startswith(text) for loss in losses)]


class Promises(ServiceTest):
    def assert_only_listed(self, release, kind, losses):
        breaks = breaks_since(release.name, (ROOT / "docs/changelog.md").read_text())
        self.assertLessEqual({text.split()[0] for text in breaks}, {"openapi", "option", "reply"})
        self.assertEqual(disagreements(kind, losses, breaks), [], "see docs/releases.md")

    def unpack(self, release):
        folder = self.temporary_folder()
        subprocess.run(["tar", "--no-same-owner", "-xf", release / "stored.tar.xz", "-C", folder], check=True)
        return folder

    def test_no_route_field_or_default_has_gone(self):
        document = self.server.get("/openapi.json")
        self.assertTrue(RELEASES)
        for release in RELEASES:
            old = json.loads((release / "openapi.json").read_text())
            self.assert_only_listed(release, "openapi", losses_in_document(old, document))

    def test_no_option_has_gone(self):
        for release in RELEASES:
            old = options_in((release / "help.txt").read_text())
            self.assertIn(("serve", "--listen", "127.0.0.1:8080"), old)
            lost = old - options_in(traind("--help").stdout)
            self.assert_only_listed(release, "option", [" ".join(option) for option in lost])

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

    def test_only_a_break_with_an_upgrade_step_since_that_release_is_allowed(self):
        changelog = "\n## Next\n<!-- breaks: option a -->\n### Upgrading\n<!-- breaks: option b -->\n## 2\n"
        changelog += "### Upgrading\n<!-- breaks: option c -->\n## 1\n"
        self.assertEqual([breaks_since(old, changelog) for old in "21"], [["option b"], ["option b", "option c"]])
        self.assertEqual(disagreements("option", ["b was 1"], ["option b", "reply x"]), [])
        self.assertEqual(disagreements("option", ["a"], ["option b"]), ["option a", "nothing breaks option b"])

    def test_a_data_directory_is_checked_backed_up_and_restored_before_its_upgrade(self):
        def version_of(data):
            with contextlib.closing(sqlite3.connect(data / "traind.db")) as database:
                return database.execute("PRAGMA user_version").fetchone()

        for release in RELEASES:
            folder = self.unpack(release)
            data, backup, new = folder / "data", folder / "backup", folder / "new"
            version = version_of(data)
            for place, *command in [
                (data, "check"),
                (data, "backup", backup),
                (new, "restore", backup),
                (new, "check"),
            ]:
                done = traind(*command, "--data-dir", place)
                self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
            self.assertEqual((version_of(data), version_of(backup)), (version, version))

    def assert_values_are_explained(self, server, record):
        explained = []
        for method, path, body, reply in record["replies"]:
            if path.endswith("/predict") and "after" not in reply["predictions"][0]:
                explained += server.expect(method, f"{path}?explain=true", body)["predictions"]
        values = [(found["value"], found["explanation"]) for found in explained if "value" in found]
        self.assertTrue(values)
        for value, explanation in values:
            total = explanation["base"] + sum(explanation["contributions"].values())
            self.assertAlmostEqual(total, value, delta=1e-4 * max(1, abs(value)))

    def test_a_data_directory_opens_predicts_and_resumes(self):
        for release in RELEASES:
            folder = self.unpack(release)
            record = json.loads((folder / "record.json").read_text())
            server = self.start_server("--workers=1", data=folder / "data")
            self.assert_resumes(server, record)
            losses = [
                loss
                for method, path, body, reply in record["replies"]
                for loss in losses_in_reply(reply, server.expect(method, path, body), path)
            ]
            self.assertEqual([loss for loss in losses if "/predict" in loss], [])  # no changelog excuses these
            self.assert_only_listed(release, "reply", losses)
            self.assert_values_are_explained(server, record)
            server.stop()
            checked = traind("check", "--data-dir", folder / "data")
            self.assertEqual(checked.returncode, 0, checked.stdout + checked.stderr)

    def test_the_upgrade_from_version_1_gives_each_name_its_history(self):
        data = self.unpack(ROOT / "tests/releases/1.0.0") / "data"
        with contextlib.closing(sqlite3.connect(data / "traind.db")) as database, database:
            database.execute("INSERT INTO names VALUES ('rolled', 1, 2)")
            database.execute(
                "INSERT INTO versions SELECT 'rolled', serial, id, created_at FROM models WHERE serial <= 2"
            )
        self.assertEqual(traind("recover", "--data-dir", data).returncode, 0)  # it upgrades, and runs no job
        with contextlib.closing(sqlite3.connect(data / "traind.db")) as database:
            moves = "SELECT action, version, created_at IS NULL FROM name_history WHERE name = 'rolled' ORDER BY serial"
            self.assertEqual(
                database.execute(moves).fetchall(), [("publish", 1, 0), ("publish", 2, 0), ("rollback", 1, 1)]
            )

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
