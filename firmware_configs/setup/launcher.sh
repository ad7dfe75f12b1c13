#!/bin/sh
# The `edgekit` command of a device: the release that this file is in, on the service's settings and store.
self=$(readlink -f "$0")
release=${self%/bin/edgekit}
root=${release%/opt/edgekit/releases/*}
store=$root/var/lib/edgekit/store
export EDGEKIT_CONFIG="${EDGEKIT_CONFIG:-$root/etc/edgekit/config.toml}"
export EDGEKIT_DATA="${EDGEKIT_DATA:-$store}"

case $(id -u):$1 in
0:run | 0:sync | 0:reencode | 0:bench | 0:doctor)
    # As the service's user: root would leave files that the service cannot write, and pass checks that it fails.
    export XDG_CACHE_HOME="$root/var/cache/edgekit"
    exec setpriv --reuid "$(stat -c %u "$store")" --regid "$(stat -c %g "$store")" --init-groups \
        "$release/bin/python" -I -m edgekit "$@"
    ;;
esac
exec "$release/bin/python" -I -m edgekit "$@"
