#!/bin/sh
# registry.sh URL...: asks for each image manifest at once, without fetching it, and prints "HTTP-STATUS CURL-STATUS URL".
set -u
# Take the runtime's route: its proxy, and nobody else's.
unset http_proxy https_proxy no_proxy HTTP_PROXY HTTPS_PROXY NO_PROXY all_proxy ALL_PROXY
pid=$(timeout 5 systemctl show containerd -p MainPID --value 2>/dev/null)
while IFS='=' read -r name value; do
	case $name in
	http_proxy | HTTP_PROXY) export http_proxy="$value" ;;
	https_proxy | HTTPS_PROXY) export https_proxy="$value" ;;
	no_proxy | NO_PROXY) export no_proxy="$value" ;;
	esac
done <<END
$(tr '\000' '\n' 2>/dev/null <"/proc/${pid:-0}/environ")
END

accept='application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json'
accept="$accept, application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json"
for url; do
	{
		answer=$(curl -q -s -g -I -L -m 5 --proto =http,https -o /dev/null -w '%{http_code}' -H "Accept: $accept" --url "$url")
		status=$?
		printf '%s %s %s\n' "${answer:-000}" "$status" "$url"
	} &
done
wait
