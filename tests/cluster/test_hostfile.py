"""`--hostfile`, across two machines that are network namespaces with names of their own, joined by a bridge."""

import os
import subprocess
import unittest
from pathlib import Path

from harness import ServiceTest, endless_job, eventually, moons, network, small_job, stop_and_repeat
from ranks import MPI_ENVIRONMENT, lose_rank, on_ranks, rank_processes

SUBNET = "192.0.2"
# In place of ssh. As there, the command gets a fresh environment.
AGENT = """#!/bin/sh
machine=$(cat "$(dirname "$0")/$1")
shift
exec nsenter --target "$machine" --net --uts env -i HOME="$HOME" PATH="$PATH" ASAN_OPTIONS="$ASAN_OPTIONS" sh -c "$*"
"""


def run(command):
    return subprocess.run(command.split(), check=True, capture_output=True, text=True).stdout


class Machine:
    """It lasts as long as the process that holds its namespaces."""

    def __init__(self, number):
        self.address, self.cable = f"{SUBNET}.{number}", f"cable{number}"
        self.name = f"node.rack{number}.test"
        self.holder = subprocess.Popen(["unshare", "--net", "--uts", "cat"], stdin=subprocess.PIPE)
        eventually(lambda: Path(f"/proc/{self.holder.pid}/comm").read_text() == "cat\n")
        run(f"ip link add {self.cable} master switch up type veth peer name card netns {self.holder.pid}")
        self.run(f"hostname {self.name}")
        self.run(f"ip address add {self.address}/24 dev card")
        self.run("ip link set card up")
        self.run("ip link set lo up")

    def run(self, command):
        return run(f"nsenter --target {self.holder.pid} --net --uts {command}")

    def has(self, pid):
        return os.readlink(f"/proc/{pid}/ns/net") == os.readlink(f"/proc/{self.holder.pid}/ns/net")

    def sent_bytes(self):
        lines = Path(f"/proc/{self.holder.pid}/net/dev").read_text().splitlines()
        return next(int(line.split(":")[1].split()[8]) for line in lines if line.strip().startswith("card:"))

    def close(self):
        run(f"ip link delete {self.cable}")
        self.holder.communicate()


machines = []


def setUpModule():
    assert not run("ip -brief address show up"), "run make test-cluster, which gives the tests a network of their own"
    run("ip link set lo up")
    unittest.addModuleCleanup(run, "ip link set lo down")
    run("ip link add switch up type bridge")
    unittest.addModuleCleanup(run, "ip link delete switch")
    run(f"ip address add {SUBNET}.254/24 dev switch")
    for number in (1, 2):
        machines.append(Machine(number))
        unittest.addModuleCleanup(machines[-1].close)


class TwoMachines(ServiceTest):
    def serve(self, *flags, by_name=False, agent=None, **environment):
        folder = self.temporary_folder()
        hosts = [machine.name if by_name else machine.address for machine in machines]
        for host, machine in zip(hosts, machines):
            (folder / host).write_text(str(machine.holder.pid))
        (folder / "hosts").write_text(f"{hosts[0]} slots=2\n{hosts[1]}\n")
        (folder / "agent").write_text(AGENT)
        (folder / "agent").chmod(0o755)
        agents = dict.fromkeys(["OMPI_MCA_plm_rsh_agent", "PRTE_MCA_plm_ssh_agent"], agent or str(folder / "agent"))
        environment = {**MPI_ENVIRONMENT, **agents, **environment}
        self.service = self.start_server("--hostfile", folder / "hosts", *flags, environment=environment)
        self.dataset = self.service.upload(moons())["id"]

    def wide_job(self):
        training = {"batch_size": 8, "checkpoint_seconds": 0.05}
        return on_ranks(endless_job(self.dataset, model=network(300, 300, 1), training=training, threads=1), 3)

    def assert_as_on_one_machine(self, job, **environment):
        local = self.start_server(environment={**MPI_ENVIRONMENT, **environment})
        return stop_and_repeat(self.service, job, local, dataset=local.upload(moons())["id"])[0]

    def test_the_ranks_run_there_and_give_the_same_bits_as_on_one_machine(self):
        self.serve(TRAIND_KERNELS="portable", OPENBLAS_CORETYPE="Nehalem")  # ssh passes on neither by itself
        before = machines[1].sent_bytes()
        job = self.service.submit(self.wide_job())
        self.service.wait_for_step(job, 200)  # a difference in rounding takes some epochs to show
        ranks = rank_processes(self.service)
        self.assertEqual([machines[1].has(ranks[rank]) for rank in range(3)], [False, False, True])
        self.assertEqual([machines[0].has(ranks[rank]) for rank in range(3)], [True, True, False])
        job = self.assert_as_on_one_machine(job, TRAIND_KERNELS="portable", OPENBLAS_CORETYPE="Nehalem")
        gradient_bytes = 4 * self.service.get(f"/v1/jobs/{job['id']}/summary")["trainable_params"]
        sent = (machines[1].sent_bytes() - before) / job["progress"]["step"] / gradient_bytes
        self.assertAlmostEqual(sent, 2 * (3 - 1) / 3, delta=0.1)

    def test_names_that_differ_only_after_a_dot_are_two_machines(self):
        self.serve(by_name=True)
        self.service.wait_for_step(self.service.submit(self.wide_job()))
        ranks = rank_processes(self.service)
        self.assertEqual([machines[1].has(ranks[rank]) for rank in range(3)], [False, False, True])

    def test_a_local_job_needs_no_ipv6(self):
        self.addCleanup(run, "ip address add ::1 dev lo")
        run("ip address delete ::1 dev lo")
        local = self.start_server(environment=MPI_ENVIRONMENT)
        self.assertEqual(local.train(on_ranks(small_job(local.upload(moons())["id"]), 2))["attempts"], 1)

    def test_a_lost_rank_resumes_the_job(self):
        self.serve()
        job = self.service.submit(self.wide_job())
        lose_rank(self.service, job, 2)
        self.assert_as_on_one_machine(job)

    def test_a_machine_that_falls_silent_resumes_the_job(self):
        self.serve("--hang-seconds=5")
        job = self.service.submit(self.wide_job())
        self.service.wait_for_step(job, 50)
        run(f"ip link set {machines[1].cable} nomaster")
        try:
            self.service.await_events("worker_died")
        finally:
            run(f"ip link set {machines[1].cable} master switch")
        self.service.flags.remove("--hang-seconds=5")  # on a busy machine, starting the ranks may take longer
        self.service.restart()
        self.assert_as_on_one_machine(job)
        eventually(lambda: not rank_processes(self.service), "the ranks that were cut off to end")

    def test_stop_cancel_and_the_servers_death_reach_every_rank(self):
        self.serve()
        endings = [
            lambda job: self.service.post(f"/v1/jobs/{job}/stop"),
            lambda job: self.service.post(f"/v1/jobs/{job}/cancel"),
            lambda job: self.service.kill(),
        ]
        for end in endings:
            job = self.service.submit(on_ranks(endless_job(self.dataset), 3))
            self.service.wait_for_step(job)
            end(job)
            eventually(lambda: not rank_processes(self.service), "the ranks to end")
        self.assertEqual(len(self.service.await_events("job_succeeded")), 1)

    def test_a_machine_that_cannot_be_reached_fails_the_job(self):
        self.serve(agent="false")
        job = self.service.wait(self.service.submit(self.wide_job()))
        self.assertEqual((job["state"], job["error"]["code"]), ("failed", "worker_died"))
        eventually(lambda: "daemons" in self.service.log, "mpirun's words in the log")
