#!/bin/sh
# block-ssh.sh --insert|--delete: starts or stops discarding all SSH packets.
set -eu
iptables "$1" INPUT --protocol tcp --dport 22 --jump DROP
iptables "$1" OUTPUT --protocol tcp --sport 22 --jump DROP
