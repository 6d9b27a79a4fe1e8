"""The Debian package with its systemd units, and `cmake --install`."""

import os
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, ROOT, until


def own_cgroups():
    """This process's cgroups, in the hierarchies that systemd uses to track processes."""
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    own = {line.split(":")[1]: line.split(":", 2)[2] for line in lines}
    for mount, name in {"systemd": "name=systemd", "unified": "", "": ""}.items():
        if (
            name in own
            and (found := Path("/sys/fs/cgroup", mount, own[name][1:]))
            .joinpath("cgroup.procs")
            .exists()
        ):
            yield found


@pytest.fixture
def installed(_root, folder):
    """A function that runs a script on a system with the package, and returns its output."""
    deb = subprocess.check_output([ROOT / "tools/package.sh", BUILD, folder], text=True).strip()
    (folder / "work").mkdir()
    cgroups = [each / f"berth-package-{os.getpid()}" for each in own_cgroups()]
    for each in cgroups:
        each.mkdir()

    def enter_cgroups():
        for each in cgroups:
            (each / "cgroup.procs").write_text("0")

    def run(script):
        apart = ["unshare", "--mount", "--net", "--pid", "--mount-proc", "--kill-child"]
        command = [*apart, Path(__file__).with_name("installed.sh"), deb, folder / "work", script]
        return subprocess.check_output(command, text=True, preexec_fn=enter_cgroups, timeout=100)

    yield run
    for top in cgroups:
        for path, _, _ in os.walk(top, topdown=False):
            until(lambda path=path: not Path(path, "cgroup.procs").read_text())
            os.rmdir(path)


def test_it_runs_jobs_for_root_and_for_an_ordinary_user(installed):
    printed = installed("""
        systemctl start berth
        berth status --wait >&2
        berth run -- id -un
        login=$(berth token create --user daemon)
        install -d -o daemon /var/tmp/daemon && install -d -o nobody /var/tmp/nobody
        setpriv --reuid daemon env HOME=/var/tmp/daemon sh -ec "$login >&2; berth run -- id -un"
        setpriv --reuid nobody env HOME=/var/tmp/nobody sh -ec '
            berth serve --detach >&2; berth run -- id -un; berth stop'
        man --warnings berth 2>&1 | grep -c -e '^ *--database URL' -e warning:
        test -s /usr/share/bash-completion/completions/berth
        test -s /usr/share/zsh/vendor-completions/_berth
        systemctl reload berth
        dpkg --remove berth >&2
        test -s /var/lib/berth/log.db -a ! -e /usr/bin/berth
    """)
    assert printed.split() == ["root", "daemon", "nobody", "4"]


def test_neither_a_restart_nor_an_upgrade_ends_a_job(installed):
    printed = installed("""
        echo 'no-agent: true' >/etc/berth/server.yaml
        systemctl start berth
        until join=$(berth token create --agent); do sleep 0.1; done
        printf 'server: 127.0.0.1\\ntoken: %s\\n' "${join##* }" >>/etc/berth/agent.yaml
        systemctl start berth-agent
        berth status --wait >&2
        mkfifo /run/arrived /run/gate
        job=$(berth submit -- sh -c 'echo >/run/arrived; cat /run/gate')
        cat /run/arrived >&2
        systemctl restart berth berth-agent
        before=$(systemctl show -P MainPID berth-agent)
        dpkg --install "$DEB" >&2
        test "$before" != "$(systemctl show -P MainPID berth-agent)"
        berth status --wait >&2
        systemctl list-units --plain --no-legend 'berth-keeper@*' | grep -c running
        echo survived >/run/gate
        berth logs --follow "$job"
        berth show --json "$job" | grep -o '"lease_time_us"' | wc -l
    """)
    assert printed.split() == ["1", "survived", "1"]


def test_cmake_installs_a_program_that_works(cluster):
    subprocess.run(["cmake", "--install", BUILD, "--prefix", cluster.folder / "usr"], check=True)
    cluster.binary = cluster.folder / "usr/bin/berth"
    assert cluster.serve().run("run", "--", "echo", "hello").stdout == "hello\n"
    assert (cluster.folder / "usr/share/man/man1/berth.1").read_text().startswith(".TH BERTH")
