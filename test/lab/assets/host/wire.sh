#!/bin/sh
# wire.sh HUB HUB-ADDRESS NAME NAMESPACE ADDRESS MAC POD-SUBNET: plugs a new network namespace into the hub.
set -eu
hub=$1 gateway=$2 name=$3 namespace=$4 address=$5 mac=$6 pods=$7
ip netns add "$namespace"
ip -netns "$hub" -batch - <<END
link add $name type veth peer name eth0 address $mac netns $namespace
link set $name master br0 up
route replace $pods via $address
END
ip -netns "$namespace" -batch - <<END
link set lo up
address add $address/24 dev eth0
link set eth0 up
route add default via $gateway
END
