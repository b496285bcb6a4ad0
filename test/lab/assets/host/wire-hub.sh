#!/bin/sh
# wire-hub.sh NAMESPACE ADDRESS MAC: makes the lab's switch and router. It has no link to the machine, so no way out.
set -eu
ip netns add "$1"
ip -netns "$1" -batch - <<END
link set lo up
link add br0 address $3 type bridge
address add $2/24 dev br0
link set br0 up
END
