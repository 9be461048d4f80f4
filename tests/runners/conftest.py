"""A real two-node Slurm cluster on loopback, with its own munge key, that lives as long as the tests that use it."""

import contextlib
import getpass
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

NODES = ("n1", "n2")
PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch")
SEARCH = f"{os.environ['PATH']}:/usr/sbin"


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self.daemons = []
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("SLURM", "SBATCH_"))}
        self.env = {**inherited, "SLURM_CONF": str(folder / "slurm.conf")}

    def start(self):
        self._configure()
        files = [f"--{name}-file={self.folder}/munge.{name}" for name in ("key", "pid", "seed")]
        self._daemon("munged", "--foreground", "--force", f"--socket={self.folder}/munge.socket", *files)
        self.wait_until((self.folder / "munge.socket").exists)
        self._daemon("slurmctld", "-D")
        for node in NODES:
            self._daemon("slurmd", "-D", "-N", node)
        self.wait_until_idle()

    def stop(self):
        for daemon in reversed(self.daemons):
            daemon.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                daemon.wait(10)
            daemon.kill()
            daemon.wait()

    def reset(self):
        if jobs := self.jobs():
            self.ask("scancel", *jobs)
        for node in NODES:
            self.ask("scontrol", "update", f"nodename={node}", "state=resume")
            self.set_in_jobs(node, "")
        self.wait_until_idle()

    def ask(self, *command):
        return subprocess.run(command, env=self.env, capture_output=True, text=True, cwd=self.folder).stdout.strip()

    def jobs(self, states="pending,running"):
        return self.ask("squeue", "-h", f"--states={states}", "-o", "%i").split()

    def occupy(self, node):
        job = self.ask("sbatch", "--parsable", "--exclusive", f"--nodelist={node}", "--wrap=exec sleep 600")
        self.wait_until(lambda: job in self.jobs("running"))
        return job

    def set_in_jobs(self, node, setting):
        (self.folder / f"{node}.env").write_text(f"export {setting}\n" if setting else "")

    def wait_until_idle(self):
        self.wait_until(lambda: set(self.ask("sinfo", "-hN", "-o", "%T").split()) == {"idle"})

    def wait_until(self, condition):
        deadline = time.monotonic() + 120
        while not condition():
            alive = all(daemon.poll() is None for daemon in self.daemons)
            assert alive, (self.folder / "daemons.log").read_text()[-3000:]
            assert time.monotonic() < deadline, (self.folder / "daemons.log").read_text()[-3000:]
            time.sleep(0.2)

    def _daemon(self, program, *arguments):
        with (self.folder / "daemons.log").open("a") as log:
            command = [shutil.which(program, path=SEARCH), *arguments]
            self.daemons.append(subprocess.Popen(command, env=self.env, stdout=log, stderr=log, cwd=self.folder))

    def _configure(self):
        folder, user = self.folder, getpass.getuser()
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "munge.key").chmod(0o600)
        (folder / "prolog").write_text(f'#!/bin/sh\ncat "{folder}/$SLURMD_NODENAME.env"\n')
        (folder / "prolog").chmod(0o755)
        for name in (*(f"{node}.env" for node in NODES), "gpu0", "gpu1", "plugstack.conf"):
            (folder / name).touch()
        (folder / "gres.conf").write_text(f"NodeName=n1 Name=gpu Type=mi300x File={folder}/gpu[0-1]\n")
        # Slurm can listen on one address only if that is the host name's own.
        address = _own_loopback_address()
        listening = "CommunicationParameters=NoCtldInAddrAny,NoInAddrAny" if address else ""
        address = address or "127.0.0.1"
        controller, first, second = _free_ports(3)
        (folder / "slurm.conf").write_text(
            f"""ClusterName=test
SlurmctldHost={socket.gethostname().partition(".")[0]}({address})
SlurmctldPort={controller}
{listening}
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
TaskProlog={folder}/prolog
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
SlurmdParameters=config_overrides
ReturnToService=2
GresTypes=gpu
NodeName=n1 NodeAddr={address} Port={first} CPUs=2 Gres=gpu:mi300x:2
NodeName=n2 NodeAddr={address} Port={second} CPUs=2
PartitionName=both Nodes=n1,n2 Default=YES State=UP
PartitionName=closed Nodes=n2 State=DOWN
"""
        )


def _own_loopback_address():
    with contextlib.suppress(OSError):
        address = socket.gethostbyname(socket.gethostname())
        return address if address.startswith("127.") else None
    return None


def _free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@pytest.fixture(scope="session")
def running_cluster():
    if missing := [program for program in PROGRAMS if not shutil.which(program, path=SEARCH)]:
        pytest.skip(f"needs Slurm and munge: {', '.join(missing)} not found")
    # slurm.conf allows no space in a path, and a socket's path is short.
    with tempfile.TemporaryDirectory(prefix="slurm-", dir="/tmp", ignore_cleanup_errors=True) as folder:
        cluster = Cluster(Path(folder))
        try:
            cluster.start()
            yield cluster
        finally:
            cluster.stop()


@pytest.fixture
def cluster(running_cluster):
    yield running_cluster
    running_cluster.reset()


@pytest.fixture
def home(tmp_path):
    """A working directory with a space in its name."""
    folder = tmp_path / "my work"
    folder.mkdir()
    return folder
