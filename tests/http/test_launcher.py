"""The options for a cluster, and what the service makes of Slurm's answers. tests/cluster/ has a real one."""

import os
import re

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

    def test_an_option_with_which_no_job_could_work_is_refused_at_the_start(self):
        for options, words in [
            (["--output=log"], "srun's output"),
            (["--time=5", "--out", "log"], "cannot be --out:"),
            (["-olog"], "srun's output"),
            (["-vl"], "srun's output"),
            (["--pty"], "srun's output"),
            (["-n", "2"], "distributed.ranks"),
            (["--cluster=other"], "SLURM_CLUSTERS"),
            (["--jobid=5"], "of its own"),
            (["--test-only"], "would not run"),
            (["gpu"], "as in --partition=gpu"),
            (["--time=5", "gpu"], "as in --partition=gpu"),
            (["--exclusive", ":"], "as in --partition=gpu"),
            (["--"], "as in --partition=gpu"),
        ]:
            flags = [f"--slurm-option={option}" for option in options]
            self.assertIn(words, self.refuse(self.temporary_folder(), "--launcher=slurm", *flags), options)

    def serve_with_standin(self, *flags, **environment):
        """Returns a server, and the folder of its standin_slurm.sh."""
        slurm = self.temporary_folder()
        for name in ("srun", "squeue", "scancel"):
            (slurm / name).symlink_to(ROOT / "tests/http/standin_slurm.sh")
        (slurm / "queue").write_text("")
        (slurm / "scene").write_text("run\n")
        environment["PATH"] = f"{slurm}:{os.environ['PATH']}"
        return self.start_server("--launcher=slurm", *flags, environment=environment), slurm

    def test_a_resource_is_asked_for_in_only_one_way(self):
        usual = {"--cpus-per-task", "--mem-per-cpu", "--gpus-per-task"}
        for options, replaced in [
            ("-plong --mem-bind=local --ntasks-per-node=1 --gres=scratch:1 --gres-flags=enforce-binding", set()),
            ("--mem 4G --gres gpu:a100:1", {"--mem-per-cpu", "--gpus-per-task"}),
            ("--mem-per-gpu=4G --cpus-per-gpu=2 -G1", usual),
        ]:
            server, slurm = self.serve_with_standin(TRAIND_SLURM_OPTION=options, CUDA_VISIBLE_DEVICES="")
            server.wait(server.submit(small_job(server.upload(moons())["id"], device="cuda")))
            request = (slurm / "request").read_text()
            self.assertIn(options, request)
            self.assertEqual({option for option in usual if option not in request}, replaced)

    def test_memory_is_asked_for_the_dataset_too_as_far_as_a_node_has_it(self):
        server, slurm = self.serve_with_standin("--job-memory=1000M")
        spec = small_job(server.upload(moons())["id"], threads=2)

        def requested_mebibytes(padding):
            with (server.data / "datasets" / spec["dataset"] / "padding").open("wb") as file:
                file.truncate(padding << 20)
            server.train(spec)
            return 2 * int(re.search(r"--mem-per-cpu=(\d+)M", (slurm / "request").read_text())[1])

        least = requested_mebibytes(0)
        self.assertEqual([requested_mebibytes(padding) for padding in (300, 5000)], [least + 300, 1000])

    def test_only_a_sites_variables_reach_slurms_commands(self):
        kept = {"SLURM_CONF": "/etc/slurm.conf", "SLURM_ACCOUNT": "lab", "PMIX_MCA_gds": "hash"}
        removed = ["SLURM_CPU_BIND", "SLURM_JOB_ID", "SLURM_CONF_X", "SLURMD_NODENAME", "SRUN_CPUS_PER_TASK"]
        removed += ["SBATCH_PARTITION", "SALLOC_QOS", "SQUEUE_PARTITION", "SCANCEL_STATE", "PMI_FD", "PMIX_RANK"]
        server, slurm = self.serve_with_standin(**kept, **dict.fromkeys(removed, "1"))
        server.train(small_job(server.upload(moons())["id"]))
        passed = dict(line.partition("=")[::2] for line in (slurm / "environment").read_text().splitlines())
        self.assertEqual({name: passed[name] for name in [*kept, *removed] if name in passed}, kept)

    def test_each_ending_in_slurm_has_its_meaning(self):
        server, slurm = self.serve_with_standin(TRAIND_SLURM_OPTION="--time=5  --qos=low")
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
        self.assertRegex((slurm / "request").read_text(), "--cpus-per-task=2 .* --time=5 --qos=low .*--job-name=job_")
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
