#!/bin/sh
# Usage: install.sh servers|linter|browser
#
# Installs what the tests, the demo or the linter need, unless it is there already,
# and prints where it is: a folder of binaries, or for the browser its path.
set -eu

fail() {
	echo "$*" >&2
	exit 1
}

# conda NAME PACKAGE... keeps one environment per set of pins, so a new pin never meets old binaries.
conda() {
	name=$1
	shift
	prefix="${XDG_CACHE_HOME:-$HOME/.cache}/rollcall/$name-$(echo "$*" | cksum | cut -d' ' -f1)"
	if [ ! -e "$prefix/.complete" ]; then
		command -v micromamba >/dev/null ||
			fail "install micromamba, or set ROLLCALL_TEST_BIN to a folder with the binaries of: $*"
		echo "Installing $* into $prefix" >&2
		rm -rf "$prefix"
		micromamba create --yes --quiet --prefix "$prefix" -c conda-forge --override-channels "$@" >&2 </dev/null
		touch "$prefix/.complete"
	fi
	echo "$prefix/bin"
}

servers() {
	if [ -z "${ROLLCALL_TEST_BIN:-}" ]; then
		conda servers kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16 nomad=1.11.3 kubernetes-helm=4.2.0
	elif [ -d "$ROLLCALL_TEST_BIN" ]; then
		echo "$ROLLCALL_TEST_BIN"
	else
		fail "ROLLCALL_TEST_BIN is $ROLLCALL_TEST_BIN, which is not a folder: correct it or unset it"
	fi
}

linter() {
	if [ -n "${ROLLCALL_TEST_BIN:-}" ] && [ -x "$ROLLCALL_TEST_BIN/golangci-lint" ] && [ -x "$ROLLCALL_TEST_BIN/actionlint" ]; then
		echo "$ROLLCALL_TEST_BIN"
	else
		conda linter golangci-lint=2.12.2 actionlint=1.7.12
	fi
}

browser() {
	if [ -z "${ROLLCALL_TEST_CHROMIUM:-}" ] && ! command -v chromium >/dev/null &&
		[ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
		echo "Installing Debian's chromium" >&2
		apt-get update -qq >&2
		DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends chromium >/dev/null
	fi
	command -v "${ROLLCALL_TEST_CHROMIUM:-chromium}" ||
		fail "install chromium, or set ROLLCALL_TEST_CHROMIUM to the path of Chromium or Chrome"
}

case "${1:-}" in
servers | linter | browser) "$1" ;;
*) fail "usage: install.sh servers|linter|browser" ;;
esac
