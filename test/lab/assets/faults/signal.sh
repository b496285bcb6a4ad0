#!/bin/sh
# signal.sh SIGNAL PROGRAM: signals the host's processes that run a program.
set -eu
pids=$(pidof "$2") || {
	echo "$2 is not running" >&2
	exit 1
}
for pid in $pids; do
	kill -s "$1" "$pid"
done
