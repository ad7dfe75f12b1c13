#!/bin/sh
# edgekit's first boot. It runs at every boot until it has succeeded, and keeps setup.log beside itself.
set -eu
cd "$(dirname "$0")"
private=/var/lib/edgekit-setup
units=/etc/systemd/system
exec >>setup.log 2>&1
trap 'sync' EXIT
echo "== First boot, $(date -u '+%F %T') UTC by this board's clock"

fail() {
    echo "FAILED: $1 It will be tried again at the next boot."
    exit 1
}

# FAT has no file modes. The settings are renamed before they are wiped, so that a half-wiped file is never read.
if [ -f settings.json ]; then
    install -d -m 700 "$private"
    install -m 600 settings.json "$private/settings.json"
    sync
    mv settings.json settings.wipe
    sync
fi
[ ! -f settings.wipe ] || shred --iterations=0 --zero --remove=unlink settings.wipe

sha256sum --check --quiet edgekit.sha256 || fail "The bundle on this card is damaged; flash it again."
sh edgekit.bundle --settings "$private/settings.json" || fail "The lines above say why."

echo "DONE"
sync
# Without the bundle the unit does nothing, whatever else a power cut leaves of this list.
rm -f hook.sh edgekit.bundle
rm -rf "$private" edgekit.sha256 edgekit-setup.service setup.sh
rm -f "$units/multi-user.target.wants/edgekit-setup.service" "$units/edgekit-setup.service"
