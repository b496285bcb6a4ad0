#!/bin/sh
# conda.sh CACHE PREFIX PACKAGE...: installs conda-forge packages in PREFIX.
# A machine without micromamba gets its makers' release, kept in CACHE.
set -eu
cache=$1 prefix=$2
shift 2
release=https://github.com/mamba-org/micromamba-releases/releases/download/2.3.3-0/micromamba-linux-64
checksum=9496f94a8b78c536573c93d946ec9bba74bd9ff79ee55aaa4b546e30db8f511b

PATH=$PATH:$cache
if ! command -v micromamba >/dev/null; then
	mkdir -p "$cache"
	download=$cache/micromamba.partial
	if ! curl --fail --silent --show-error --location --output "$download" "$release" ||
		! echo "$checksum  $download" | sha256sum --check --quiet; then
		echo "cannot fetch micromamba: install it on PATH, then try again" >&2
		exit 1
	fi
	chmod +x "$download"
	mv "$download" "$cache/micromamba"
fi
micromamba create --yes --prefix "$prefix" --override-channels --channel conda-forge "$@"
