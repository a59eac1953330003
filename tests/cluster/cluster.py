"""A real Slurm of one node, in a scratch folder: munged, slurmctld and slurmd, as unpack.sh leaves them."""

import os
import socket
import subprocess
import tempfile
from pathlib import Path

from harness import PATIENCE, ROOT, eventually

PACKAGES = ROOT / "build/slurm/usr"
CORES, MEGABYTES = 2, 4000

# The node is described, not measured, so the tests are the same on any machine. Its GPU is only a name to hand out.
CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
PluginDir={plugins}
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
TmpFS={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MailProg=/bin/true
MessageTimeout=4
KillWait=10
SchedulerParameters=sched_interval=1
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
GresTypes=gpu
NodeName=node NodeAddr=127.0.0.1 CPUs={cores} RealMemory={megabytes} Gres=gpu:1
PartitionName=usual Nodes=node Default=YES PriorityTier=1
PartitionName=urgent Nodes=node PriorityTier=2
"""


def raise_loopback():
    """Slurm resolves no name, not even a number, on a machine whose only address is 127.0.0.1."""
    interfaces = [name for _, name in socket.if_nameindex()]
    addresses = subprocess.run(["ip", "-brief", "address", "show", "up"], check=True, capture_output=True).stdout
    assert not addresses, f"run make test-cluster, which gives Slurm a network of its own; this one has {interfaces}"
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    subprocess.run(["ip", "address", "add", "127.0.0.2/8", "dev", "lo"], check=True)


class Cluster:
    def __init__(self):
        self.scratch = tempfile.TemporaryDirectory(prefix="traind-slurm-")
        self.folder = Path(self.scratch.name)
        self.daemons = {}
        (plugins,) = PACKAGES.glob("lib/*/slurm-wlm")
        self.environment = {
            "PATH": f"{PACKAGES}/bin:{os.environ['PATH']}",
            "LD_LIBRARY_PATH": f"{plugins}:{plugins.parent}",
            "SLURM_CONF": str(self.folder / "slurm.conf"),
        }
        host = socket.gethostname().split(".")[0]
        (self.folder / "slurm.conf").write_text(
            CONFIGURATION.format(host=host, plugins=plugins, folder=self.folder, cores=CORES, megabytes=MEGABYTES)
        )
        (self.folder / "gres.conf").write_text("Name=gpu File=/dev/zero\n")
        (self.folder / "munge.key").touch(mode=0o600)
        (self.folder / "munge.key").write_bytes(os.urandom(128))
        self.folder.chmod(0o755)

    def start(self):
        raise_loopback()
        files = [f"--{kind}-file={self.folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        self.start_daemon("munged", "--foreground", f"--socket={self.folder}/munge.socket", *files)
        self.await_daemons((self.folder / "munge.socket").exists)
        self.start_controller()
        self.start_daemon("slurmd", "-D", "-N", "node", "-d", PACKAGES / "sbin/slurmstepd")
        self.await_daemons(lambda: self.run("sinfo", "--noheader", "--partition=usual", "--format=%T") == "idle")

    def start_controller(self):
        self.start_daemon("slurmctld", "-D")
        self.await_daemons(lambda: "is UP" in self.run("scontrol", "ping", check=False))

    def stop_controller(self):
        self.stop_daemon("slurmctld")

    def start_daemon(self, name, *arguments):
        with (self.folder / "log").open("ab") as log:
            self.daemons[name] = self.spawn(PACKAGES / "sbin" / name, *arguments, stdout=log, stderr=log)

    def stop_daemon(self, name):
        daemon = self.daemons.pop(name)
        daemon.terminate()
        try:
            daemon.wait(PATIENCE)
        finally:
            daemon.kill()

    def await_daemons(self, is_ready):
        def probe():
            assert all(daemon.poll() is None for daemon in self.daemons.values()), (self.folder / "log").read_text()
            return is_ready()

        eventually(probe, "Slurm to start")

    def close(self):
        try:
            if len(self.daemons) == 3:
                self.clear()
        finally:
            for name in reversed(list(self.daemons)):
                self.stop_daemon(name)
            self.scratch.cleanup()

    def spawn(self, *command, **options):
        environment = {**os.environ, **self.environment}
        return subprocess.Popen(list(map(str, command)), env=environment, stdin=subprocess.DEVNULL, **options)

    def run(self, *command, check=True):
        """What it prints."""
        process = self.spawn(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        output, complaint = process.communicate(timeout=PATIENCE)
        assert process.returncode == 0 or not check, f"{command}: {complaint}"
        return output.strip()

    def active(self):
        """The ids of the jobs that have not ended."""
        return self.run("squeue", "--noheader", "--format=%i").split()

    def describe(self, job):
        """{field: text}, as scontrol shows it."""
        return dict(word.split("=", 1) for word in self.run("scontrol", "show", "job", job).split() if "=" in word)

    def occupy(self, partition="usual"):
        """Queues someone else's job, which takes the whole node until it is cancelled. Returns its id."""
        request = [f"--partition={partition}", f"--cpus-per-task={CORES}", "--mem=1", "--output=/dev/null"]
        return self.run("sbatch", "--parsable", *request, "--wrap=exec sleep infinity")

    def clear(self):
        if active := self.active():
            self.run("scancel", "--quiet", *active)
        eventually(lambda: not self.active(), "Slurm's queue to empty")
