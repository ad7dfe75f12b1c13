#!/bin/sh
# An edgekit bundle: this script, and a ZIP archive behind it. To install it on a board: sudo sh FILE
# These checks are in shell because the systems that they refuse have a Python too old to run the rest.
refuse() {
    echo "edgekit: $1" >&2
    exit 1
}
[ "$(getconf LONG_BIT)" != 32 ] || refuse "this system is 32-bit; edgekit needs the 64-bit one"
case $(head -n 1 /etc/nv_tegra_release 2>/dev/null) in
"# R32 "*) refuse "this is JetPack 4; edgekit needs JetPack 6, on an Orin" ;;
"# R34 "* | "# R35 "*) refuse "this is JetPack 5; edgekit needs JetPack 6, on an Orin" ;;
esac
/usr/bin/python3 -c 'import sys; sys.exit(sys.version_info < (3, 10))' ||
    refuse "this system has no Python 3.10 or later; install a newer system"
exec /usr/bin/python3 -I -u "$0" "$@"
