#!/bin/sh
# wrap-kubeadm.sh VERSION: makes "upgrade" of the staged kubeadm pass through the hold of that name.
set -eu
staged=/var/lib/upgraded/$1/kubeadm
mv "$staged" "$staged.real"
cat >"$staged" <<'END'
#!/bin/sh
[ "$1" != upgrade ] || /usr/local/sbin/hold kubeadm
exec "$0.real" "$@"
END
chmod 700 "$staged"
