#!/bin/sh
# restore-etcd.sh NODE DIR DATA: has the kubelet run etcdutl from etcd's own image, into a directory beside
# the live data. It works with any runtime, and with the API down.
# shellcheck disable=SC2034 # the library reads NODE
NODE=$1 dir=$WORK/$2 data=$3
[ ! -f "$dir/unpacked" ] || exit 0
manifest=$LIVE/upgraded-restore.yaml
trap 'rm -f "$manifest"' EXIT

finished() {
	for logs in $(pod_logs upgraded-restore); do
		# The second container starts only if the first has succeeded.
		[ ! -d "$logs/done" ] || return 0
		if grep -qs 'Error: ' "$logs"/restore/*.log; then tail -n 3 "$logs"/restore/*.log && return 2; fi
	done
	return 1
}

rm -f "$manifest"
# shellcheck disable=SC2046 # one word for each control group or directory
await_release $(pod_cgroups upgraded-restore) && rm -rf "$data/upgraded-restored" $(pod_logs upgraded-restore)
put "$manifest" <"$dir/pod.yaml"
allow "600 etcdutl is unpacking the snapshot"
within 600 finished || fail "etcdutl did not unpack the snapshot"
find "$data/upgraded-restored" -exec sync {} +
: | put "$dir/unpacked"
progress "unpacked the snapshot"
