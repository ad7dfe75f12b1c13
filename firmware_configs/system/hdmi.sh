#!/bin/sh
# A TC358743 gives no frames until it has an EDID, and must be told the signal's timings each time they change.
set -u
dev=${DEV_FOLDER:-/dev}

for media in "$dev"/media*; do
    graph=$(media-ctl -d "$media" -p 2>/dev/null)
    bridge=$(echo "$graph" | grep -o -m 1 'tc358743 [0-9]*-[0-9a-f]*' | head -n 1)
    [ -z "$bridge" ] || break
done
if [ -z "$bridge" ]; then
    echo "No TC358743 was found; check its cable, and that config.txt has dtoverlay=tc358743" >&2
    exit 1
fi

# Up to the Pi 4 the video node passes everything on. On the Pi 5 each part of the chain is set by itself.
receiver=$(echo "$graph" | grep -o -m 1 'rp1-cfe-csi2[_-]ch0' | head -n 1)
video=$(media-ctl -d "$media" -e "${receiver:-unicam-image}") || exit 1
control=$video
[ -z "$receiver" ] || control=$(media-ctl -d "$media" -e "$bridge") || exit 1
v4l2-ctl -d "$control" --set-edid "file=$(dirname "$0")/hdmi.edid" || exit 1
ln -sf "$video" "$dev/video-hdmi"

latch() {
    v4l2-ctl -d "$control" --set-dv-bt-timings query || return
    if [ -n "$receiver" ]; then
        media-ctl -d "$media" -l "\"csi2\":4 -> \"$receiver\":0 [1]" || return
        for pad in "\"$bridge\":0" '"csi2":0' '"csi2":4'; do
            media-ctl -d "$media" -V "$pad [fmt:UYVY8_1X16/$1x$2 field:none colorspace:smpte170m]" || return
        done
    fi
    v4l2-ctl -d "$video" --set-fmt-video "width=$1,height=$2,pixelformat=UYVY"
}

latched=
while :; do
    signal=$(v4l2-ctl -d "$control" --query-dv-timings 2>/dev/null |
        awk '/Active width/ {w = $3} /Active height/ {h = $3} /Pixelclock/ {p = $2} END {if (w) print w, h, p}')
    if [ -n "$signal" ] && [ "$signal" != "$latched" ]; then
        # Timings cannot be set while frames are being read.
        running=$(systemctl is-active edgekit.service)
        [ "$running" != active ] || systemctl stop edgekit.service
        # shellcheck disable=SC2086
        latch $signal && latched=$signal
        [ "$running" != active ] || systemctl start --no-block edgekit.service
        [ "$latched" = "$signal" ] || exit 1
    fi
    sleep 2 || exit 0
done
