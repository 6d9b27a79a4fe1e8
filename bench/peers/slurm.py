"""Debian's packages, unpacked, with the settings for many short jobs. It has no cgroups, keeps no
accounts and drops all output."""

import os
import socket

from bench.figures import NotGivenError, require
from bench.peers.contender import Contender
from bench.server import BUILD

ROOT = BUILD / "interop" / "slurm"

# With an epilog, the controller schedules as soon as a job ends. Without one, each CPU runs only
# one job a second.
SETTINGS = """ClusterName=bench
SlurmctldHost={host}(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.socket
PluginDir={plugins}
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerType=sched/builtin
SchedulerParameters=batch_sched_delay=0
Epilog=/bin/true
SlurmctldDebug=error
SlurmdDebug=error
ReturnToService=2
MailProg=/bin/true
NodeName={host} NodeAddr=127.0.0.1 CPUs={cpus} RealMemory=16000
PartitionName=all Nodes={host} Default=YES State=UP
"""


class Slurm(Contender):
    name = "Slurm"

    @property
    def jobs(self) -> int:
        return 600

    def start(self) -> None:
        plugins = next(ROOT.glob("usr/lib/*/slurm-wlm"), None)
        if plugins is None:
            raise NotGivenError(f"its packages are not in {ROOT}")
        host = socket.gethostname().partition(".")[0]
        text = SETTINGS.format(host=host, folder=self.folder, plugins=plugins, cpus=self.cpus)
        (self.folder / "slurm.conf").write_text(text)
        (self.folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        (self.folder / "job").write_text("#!/bin/sh\nexec /bin/true\n")
        (self.folder / "munge.key").write_bytes(os.urandom(128))
        self.env |= {
            "PATH": f"{ROOT}/usr/bin:{ROOT}/usr/sbin:{os.defpath}",
            "LD_LIBRARY_PATH": str(plugins),
            "SLURM_CONF": str(self.folder / "slurm.conf"),
        }
        munge = "--socket $PWD/munge.socket --key-file munge.key --seed-file seed --pid-file pid"
        self.jail(
            [
                "mkdir state spool",
                # Where slurmd looks for it.
                "mount -t tmpfs tmpfs /usr/sbin",
                f"ln -s {ROOT}/usr/sbin/slurmstepd-wlm /usr/sbin/slurmstepd",
                f"munged --foreground --force --num-threads 10 {munge} &",
                "until [ -S munge.socket ]; do sleep 0.1; done",
                "slurmctld-wlm -D &",
                "until scontrol ping; do sleep 0.1; done",
                "slurmd-wlm -D &",
            ]
        )
        self.poll(lambda: self.command("sinfo", "--noheader", "--format=%T").strip() == "idle")

    def run_many(self) -> None:
        array = self.command("sbatch", "--parsable", "-o/dev/null", f"-a1-{self.jobs}", "job")
        self.poll(lambda: not self.command("squeue", "--noheader"), pause=0.25)
        done = self.command("squeue", "-hr", "--states=COMPLETED", f"--jobs={array.strip()}")
        require(len(done.splitlines()) == self.jobs, "not all of Slurm's jobs succeeded")

    def run_one(self) -> None:
        self.command("srun", "--quiet", "-n1", "true")
