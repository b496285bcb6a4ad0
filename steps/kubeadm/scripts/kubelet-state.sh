#!/bin/sh
# Says how the kubelet is doing, and why.
pid=$(kubelet_pid)
answer restarts "$(systemctl show -p NRestarts kubelet | cut -d= -f2)"
answer unit "$(systemctl show -p ActiveState,SubState,NRestarts kubelet | tr '\n' ' ')"
answer process "$(sed -n 's/^State:[[:space:]]*//p' "/proc/$pid/status" 2>/dev/null)"
answer journal "$(kubelet_complaints | tail -n 12)"
