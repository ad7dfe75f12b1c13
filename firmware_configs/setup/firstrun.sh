#!/bin/sh
# Started once from cmdline.txt, after which the board restarts.
sh /boot/firmware/edgekit/hook.sh >>/boot/firmware/edgekit/setup.log 2>&1
sed -i -E 's/ systemd\.(run=[^ ]*firstrun\.sh|run_success_action=reboot|unit=kernel-command-line\.target)//g' \
    /boot/firmware/cmdline.txt
sync
rm -f /boot/firmware/firstrun.sh
exit 0
