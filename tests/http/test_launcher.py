"""The options for a cluster, and what the service makes of Slurm's answers. tests/cluster/ has a real one."""

import os

from harness import ROOT, ServiceTest, moons, small_job, traind


class Options(ServiceTest):
    def refuse(self, data, *flags, **options):
        done = traind("serve", "--listen=127.0.0.1:0", "--data-dir", data, *flags, **options)
        self.assertNotEqual(done.returncode, 0)
        return done.stderr

    def test_a_launcher_that_cannot_work_is_refused_at_the_start(self):
        folder = self.temporary_folder()
        self.assertIn("local or slurm", self.refuse(folder, "--launcher=pbs"))
        self.assertIn("without --launcher slurm", self.refuse(folder, "--slurm-option=--time=5"))
        (folder / "hosts").write_text("localhost\n")
        self.assertIn("picks the machines", self.refuse(folder, "--launcher=slurm", "--hostfile", folder / "hosts"))
        self.assertIn("cannot read --hostfile", self.refuse(folder, "--hostfile", folder / "none"))
        self.assertIn("slurm-client", self.refuse(folder, "--launcher=slurm", environment={"PATH": str(folder)}))

    def test_each_ending_in_slurm_has_its_meaning(self):
        slurm = self.temporary_folder()
        for name in ("srun", "squeue", "scancel"):
            (slurm / name).symlink_to(ROOT / "tests/http/standin_slurm.sh")
        environment = {"PATH": f"{slurm}:{os.environ['PATH']}", "TRAIND_SLURM_OPTION": "--time=5  --qos=low"}
        server = self.start_server("--launcher=slurm", environment=environment)
        spec = small_job(server.upload(moons())["id"], threads=2)

        def run(scene):
            (slurm / "queue").write_text("")
            (slurm / "scene").write_text(scene + "\n")
            job = server.wait(server.submit(spec))
            return job, [job["state"], *(allocation["state"] for allocation in job["allocations"])]

        job, states = run("PREEMPTED")
        self.assertEqual((states, job["attempts"]), (["succeeded", "preempted", "completed"], 1))
        self.assertEqual(
            [(entry["id"], entry["nodes"]) for entry in job["allocations"]], [("6", "node-1"), ("7", "node-2")]
        )
        self.assertRegex((slurm / "request").read_text(), "--cpus-per-task=2 .* --time=5 --qos=low --job-name=job_")
        self.assertEqual(run("CANCELLED")[1], ["cancelled", "cancelled"])
        self.assertEqual(server.events("worker_died"), [])
        job, states = run("refuse")
        self.assertEqual((states, job["error"]["code"]), (["failed", *["refused"] * 3], "launch_refused"))
        self.assertIn("invalid partition", job["error"]["detail"])

    def test_a_database_elsewhere_belongs_to_one_data_directory(self):
        disk, other = self.temporary_folder(), self.temporary_folder()
        server = self.start_server("--database-dir", disk)
        dataset = server.upload(moons())
        self.assertEqual([path.name for path in server.data.glob("traind.db*")], ["traind.db"])
        self.assertEqual(traind("backup", other / "copy", "--data-dir", server.data).returncode, 0)
        server.restart()
        self.assertEqual(server.get("/v1/datasets")["data"], [dataset])
        server.stop()

        self.assertIn("another data directory", self.refuse(other / "new", "--database-dir", disk))
        self.assertIn("has its database elsewhere", self.refuse(server.data, "--database-dir", other))
        self.assertIn("has its database elsewhere", self.refuse(other / "copy", "--database-dir", disk))
        (disk / "traind.db").unlink()
        self.assertIn("restore that", self.refuse(server.data, "--database-dir", disk))
        self.assertEqual(server.files(), [f"datasets/{dataset['id']}"])
