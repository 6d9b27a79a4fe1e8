#!/bin/bash
# Usage: installed.sh DEB FOLDER SCRIPT. Installs the package over throw-away copies of the system's
# folders, and runs the script there with a real systemd. Call it in new mount, network and pid
# namespaces.
set -euo pipefail
deb=$1 work=$2
ip link set lo up
mount -t tmpfs tmpfs "$work"
for folder in usr etc var; do
  mkdir "$work/$folder" "$work/$folder.work"
  mount -t overlay overlay -o "lowerdir=/$folder,upperdir=$work/$folder,workdir=$work/$folder.work" "/$folder"
done
mount -t tmpfs tmpfs /run
rm -f /etc/dpkg/dpkg.cfg.d/* # A container's may leave out man pages.
dpkg --install "$deb" >&2

# systemd runs as a user manager, which touches nothing on the host. It gets only the package's
# units, and listens where systemctl looks for the system manager.
mkdir -p /run/systemd/system /run/units
cp /lib/systemd/system/berth*.service /run/units
for target in default basic sockets shutdown; do printf '[Unit]\nDefaultDependencies=no\n' >/run/units/$target.target; done
env -i container=test XDG_RUNTIME_DIR=/run SYSTEMD_UNIT_PATH=/run/units SYSTEMD_GENERATOR_PATH= \
  SYSTEMD_ENVIRONMENT_GENERATOR_PATH= /lib/systemd/systemd --user --log-target=console >&2 &
until systemctl is-active --quiet default.target 2>/dev/null; do kill -0 $! && sleep 0.05; done
cd /
env -i PATH=/usr/bin:/usr/sbin DEB="$deb" bash -euxo pipefail -c "$3"
