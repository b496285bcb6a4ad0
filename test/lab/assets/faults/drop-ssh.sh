#!/bin/sh
# Discards the packets of each established SSH connection from now on, and prints a line for it.
set -eu
ss --no-header --tcp --numeric state established 'sport = :22' | while read -r _ _ _ peer; do
	iptables --insert INPUT --protocol tcp --dport 22 --sport "${peer##*:}" --jump DROP
	iptables --insert OUTPUT --protocol tcp --sport 22 --dport "${peer##*:}" --jump DROP
	echo "$peer"
done
