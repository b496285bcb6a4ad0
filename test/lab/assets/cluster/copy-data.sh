#!/bin/sh
# copy-data.sh FROM TO: copies a host's data. Image blobs and layers are never written again, so they are only linked.
set -eu
cp --archive --link "$1" "$2"
cd "$1"
find . \( -path './containerd/*/blobs' -o -path './containerd/*/snapshots' \) -prune -o -type f \
	-exec cp --preserve=all --remove-destination --parents --target-directory "$2" {} +
