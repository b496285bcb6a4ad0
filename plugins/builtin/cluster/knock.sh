#!/bin/sh
# Opens a TCP connection to HOST:PORT $1. Prints "reached" if something there accepts or resets it, and otherwise why not.
set -eu
command -v curl >/dev/null || { echo 'curl is not installed' >&2; exit 1; }
said=$(curl -q --silent --show-error --verbose --globoff --noproxy '*' --max-time 2 --output /dev/null "http://$1/" 2>&1) || true
case $said in
*'Connection refused'* | *'Connected to '* | *'Established connection'*) echo reached ;;
*) printf '%s\n' "$said" | sed -n 's/^\*.*connect.* fail.*: //p; s/^curl: ([0-9]*) //p' | head -n 1 ;;
esac
