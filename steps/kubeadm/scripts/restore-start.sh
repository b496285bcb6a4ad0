#!/bin/sh
# restore-start.sh DIR DATA: swaps in the restored data, and puts back the manifests.
dir=$WORK/$1 data=$2
if [ -d "$data/upgraded-restored/member" ]; then
	# The data being given up is the only copy of the writes since the backup, so it is kept.
	[ ! -d "$data/member" ] || mv -T "$data/member" "$data/member.before-$1-$(date +%s)"
	mv "$data/upgraded-restored/member" "$data/member"
	sync "$data"
fi
rm -rf "$data/upgraded-restored"
for component in etcd kube-apiserver kube-controller-manager kube-scheduler; do
	tar -xzOf "$dir/files.tar.gz" "${LIVE#/}/$component.yaml" >"$dir/manifest"
	put "$LIVE/$component.yaml" <"$dir/manifest"
done
progress "restored etcd's data and the manifests"
