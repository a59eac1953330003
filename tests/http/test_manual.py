"""The manual is true. Its `sh` blocks are run; `shell` blocks need a machine of their own, and are only checked."""

import json
import os
import re
import shutil
import subprocess

from harness import PATIENCE, ROOT, TRAIND, ServiceTest, child_environment, small_job, to_csv, traind
from kinds import day_text, picture_folders, png_of
from modelling import npy, shops

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CUSTOMERS = [
    {
        "customerID": f"c{place}",
        "signed_up": day_text(place),
        "tenure": place % 9,
        "Contract": ["Month-to-month", "One year"][place % 2],
        "Churn": place % 9 + place % 2 < 4,
    }
    for place in range(24)
]
# A failed request fails the block. `job_…` is the latest job, and the service is running already.
PRELUDE = """
curl() { command curl --silent --show-error --fail-with-body "$@"; }
latest() { curl "$url/v1/jobs?limit=1" | jq -r '.data[0].id'; }
"""


def blocks_of(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def write_samples(folder):
    concrete = [
        {"cement": 300 + 50 * shop["a"], "water": 180 + shop["b"], "strength": shop["rent"]} for shop in shops(30)
    ]
    samples = {
        "churn.csv": to_csv(CUSTOMERS),
        "concrete.csv": to_csv(concrete),
        "pets.zip": picture_folders(2),
        "cat.png": png_of([[9] * 20] * 20),
        "images.npy": npy((4, 2, 2), list(range(16))).content,
        "labels.npy": npy((4,), [0, 1, 0, 1]).content,
    }
    for name, content in samples.items():
        (folder / name).write_bytes(content)
    (folder / "build").mkdir()
    (folder / "build/traind").symlink_to(TRAIND)
    shutil.copytree(ROOT / "docs/examples", folder / "docs/examples")
    shipped = folder / "docs/examples/customers.csv"
    shipped.write_text("".join(shipped.read_text().splitlines(keepends=True)[:24]))  # too few rows for folds, so quick


class Commands(ServiceTest):
    def prepare(self):
        """Returns a server, and a function that runs a script against it."""
        server, folder = self.start_server(), self.temporary_folder()
        write_samples(folder)
        spec = small_job(server.upload(CUSTOMERS)["id"], target="Churn", validation={"fraction": 0.5})
        sweep = {"job": spec, "parameters": {"/seed": {"values": [1]}}}
        (folder / "spec.json").write_text(json.dumps(spec))
        (folder / "sweep.json").write_text(json.dumps(sweep))
        names = {
            "url": server.url,
            "TRAIND_URL": server.url,
            "dataset": spec["dataset"],
            "sweep": server.post("/v1/sweeps?wait=100", sweep)["id"],
            "job": server.train(spec)["id"],
            "no_proxy": "*",
            "PATH": f"{folder}/build:{os.environ['PATH']}",
        }

        def run(script):
            script = re.sub(r"^\S*traind serve &.*$", "", script, flags=re.MULTILINE).replace("job_…", "$(latest)")
            script = script.replace("localhost:8080", f"127.0.0.1:{server.port}")
            script = script.replace("/var/lib/traind", str(server.data)).replace("/backups/", f"{folder}/")
            command = ["bash", "-e", "-o", "pipefail", "-c", PRELUDE + script]
            options = {"cwd": folder, "env": child_environment(names), "timeout": PATIENCE}
            done = subprocess.run(command, check=False, capture_output=True, **options)
            self.assertEqual(done.returncode, 0, (script, done.stdout[-2000:], done.stderr[-2000:]))
            return done.stdout

        return server, run

    def test_every_block_runs(self):
        server, run = self.prepare()
        blocks = [block for page in PAGES for block in blocks_of(page, "sh")]
        self.assertGreater(len(blocks), 8)
        for block in blocks:
            run(block)
        states = {server.wait(job["id"])["state"] for job in server.list_all("/v1/jobs?spec=false")}
        self.assertEqual(states, {"succeeded"})

    def test_every_curl_line_of_the_api_runs(self):
        server, run = self.prepare()
        lines = re.findall(r"\| `(curl [^`]+)`", (ROOT / "docs/api.md").read_text())
        deletes = [line for line in lines if "DELETE" in line]
        run("\n".join(line.replace("?wait=60", "") for line in lines if line not in deletes))
        for job in server.get("/v1/jobs")["data"]:
            server.post(f"/v1/jobs/{job['id']}/cancel")
        run("\n".join(deletes))

    def test_the_nightly_script_trains_once_for_each_export(self):
        server, run = self.prepare()
        first, again = (json.loads(run("docs/examples/nightly.sh churn.csv")) for _ in range(2))
        self.assertEqual((first["publish"]["version"], again), (1, first))
        same_rows = json.loads(run("echo >>churn.csv; docs/examples/nightly.sh churn.csv"))
        self.assertEqual((same_rows["state"], same_rows["publish"]["version"]), ("succeeded", 2))
        self.assertIn(b'there is no column \\"Churn', run("! docs/examples/nightly.sh concrete.csv 2>&1"))
        self.assertEqual(server.get("/v1/models/churn")["id"], server.job(same_rows["id"])["model"])


class References(ServiceTest):
    def test_links_lead_somewhere_and_the_readme_lists_every_page(self):
        for page in PAGES:
            for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
                target = page.parent / path if path else page
                self.assertTrue(target.exists() and (not anchor or anchor in anchors_of(target)), (page, path, anchor))
        for page in PAGES[1:]:
            self.assertIn(f"(docs/{page.name})", PAGES[0].read_text())

    def test_the_options_and_targets_that_it_names_exist(self):
        options = set(re.findall(r"--[a-z-]+", traind("--help").stdout)) | {"--help"}
        makefiles = "".join(path.read_text() for path in [ROOT / "Makefile", *ROOT.glob("[adet]*/**/*.mk")])
        for page in PAGES:
            text = page.read_text().replace("\\\n", "")
            for command in re.findall(r"traind (?:serve|train|predict|backup|check) [^`\n]*", text):
                self.assertLessEqual(set(re.findall(r" (--[a-z-]+)", command)), options, page)
            for target in re.findall(r"(?:^|`|sudo )make (?!run-)([a-z][a-z./-]+)", text, re.MULTILINE):
                self.assertRegex(makefiles, rf"(?m)^{target}:", page)
