#!/bin/sh
# Called by cloud-init or firstrun.sh, when the system is only half up. It leaves the work to a unit.
set -eu
unit=edgekit-setup.service
units=/etc/systemd/system
cp "$(dirname "$0")/$unit" "$units/$unit"
chmod 644 "$units/$unit"
mkdir -p "$units/multi-user.target.wants"
ln -sf "../$unit" "$units/multi-user.target.wants/$unit"
sync
if [ "${1-}" = --now ]; then
    systemctl daemon-reload
    systemctl start --no-block "$unit"
fi
