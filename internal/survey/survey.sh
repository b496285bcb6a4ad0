#!/bin/sh
# survey.sh [ROOT]: describes this host, one record a line, with tabs between the fields. It changes nothing.
# Any file read here may hold a credential, so each goes through a filter that lets only named parts out.
# A probe that fails leaves its records out; the others go on.
# Starting programs is nearly all of its cost, so the shell's own means are used where they will do.
set -u
root=${1:-}
tab='	'
newline='
'
# Of a manifest or network configuration, this many bytes are read. Real ones have a few thousand.
largest=262144

record() { IFS=$tab && printf '%s\n' "$*" && unset IFS; }
encode() { base64 -w 0; }
briefly() { timeout -k 1 5 "$@"; }
# last PREFIX TEXT: sets value to the rest of the last line that has the prefix, up to any tab.
last() {
	value='' IFS=$newline
	set -f
	for line in $2; do
		case $line in "$1"*) value=${line#"$1"} && value=${value%%"$tab"*} ;; esac
	done
	set +f
	unset IFS
}
# argument FLAG FILE: the values of a flag in a manifest.
argument() { [ ! -f "$2" ] || head -c "$largest" "$2" | sed -n "s/^[^#]*[ \"']--$1=\([^ \"'\r]*\).*/\1/p"; }

# age PID: sets age to the seconds since the process started. /proc counts in hundredths.
age() {
	age=
	{ read -r uptime _ <"$root/proc/uptime" && read -r line <"$root/proc/$1/stat"; } 2>/dev/null || return 0
	# shellcheck disable=SC2086 # one word for each field
	set -- ${line##*) }
	[ $# -lt 20 ] || age=$((${uptime%.*} - ${20} / 100))
}

# json_outline KEYS FILE: the file with every string value emptied, except those of KEYS (a regular expression).
json_outline() {
	head -c "$largest" "$2" | awk -v keep="^\"($1)\"\$" '
		{ text = text $0 " " }
		END {
			while (match(text, /"([^"\\]|\\.)*"/)) {
				between = substr(text, 1, RSTART - 1); string = substr(text, RSTART, RLENGTH)
				text = substr(text, RSTART + RLENGTH)
				if (text ~ /^[ \t\r]*:/) key = string
				else { if (key !~ keep) string = "\"\""; key = "" }
				printf "%s%s", bare(between), string
			}
			printf "%s", bare(text)
		}
		function bare(s) { gsub(/true|false|null|-?[0-9][-+.0-9eE]*/, "0", s); gsub(/[^][{}:,0 \t\r]+/, "?", s); return s }
	'
}

# The flags of the kubelet's next start: its unit's command line, with the variables expanded as systemd would.
kubelet_flags() {
	awk -v root="$root" '
		function assign(text, source,    count, word, i, name) {
			gsub(/["\047\r\\]/, "", text); count = split(text, word, " ")
			for (i = 1; i <= count; i++) {
				if (word[i] ~ /^[A-Z_][A-Z0-9_]*=/ && (source == "" || i == 1)) {
					name = word[i]; sub(/=.*/, "", name); sub(/^[^=]*=/, "", word[i])
					value[name] = ""; origin[name] = source
				}
				value[name] = value[name] " " word[i]
			}
		}
		function report(text, source,    count, word, i, name, given) {
			count = split(text, word, " ")
			for (i = 1; i <= count; i++) {
				name = word[i]
				if (source == "" && name ~ /^\$/) { gsub(/[${}]/, "", name); if (!seen[name]++) report(value[name], origin[name]); continue }
				if (!sub(/^--/, "", name)) continue
				given = name
				if (!sub(/^[^=]*=/, "", given)) given = word[i + 1] ~ /^[-$]/ ? "" : word[i + 1]
				sub(/=.*/, "", name); gsub(/_/, "-", name)
				if (name !~ /^(config|config-dir|kubeconfig|root-dir|pod-manifest-path|container-runtime-endpoint|feature-gates|fail-swap-on|fail-cgroupv1|eviction-hard)$/) given = ""
				if (name ~ /^[a-z0-9][a-z0-9-]*$/) print "flag\t" name "\t" given "\t" source
			}
		}
		sub(/^ExecStart=.*argv\[\]=/, "") { sub(/ ; ignore_errors=.*/, ""); command = $0 }
		sub(/^Environment=/, "") { assign($0, "") }
		sub(/^EnvironmentFiles=/, "") { sub(/ \(ignore_errors=.*/, ""); files[++n] = $0 }
		END {
			for (f = 1; f <= n; f++) while ((getline line < (root files[f])) > 0) {
				sub(/\r$/, "", line)
				if (held == "" && line ~ /^[ \t]*[#;]/) continue
				held = held " " line
				if (line ~ /\\$/ || gsub(/"/, "\"", held) % 2) continue
				assign(held, files[f]); held = ""
			}
			report(command, "")
		}'
}
flag() { last "flag$tab$1$tab" "$flags"; }

# kubelet_config RECORD PATH: the file, less its comments and the two settings that can hold credentials.
# A carriage return ends each of its lines. The paths that it sets follow as records, and are added to paths.
kubelet_config() {
	[ -f "$root$2" ] || { record "$1" "$2" missing; return; }
	found=$(awk '
		{ sub(/\r$/, ""); match($0, /^ */); indent = RLENGTH }
		/^[ \t]*(#|$)/ || hiding && indent > hidden { next }
		{ hiding = 0; sub(/[ \t]#.*/, "") }
		/staticPodURL/ {
			hiding = 1; hidden = indent
			if ($0 ~ /^staticPodURL(Header)?:/) { sub(/:.*/, ": withheld"); printf "%s\r", $0 }
			next
		}
		{ printf "%s\r", $0 }
		/^(staticPodPath|containerRuntimeEndpoint):/ { sub(/:/, " "); gsub(/["\047]/, ""); paths = paths "\n" $1 "\t" $2 }
		END { print paths }' "$root$2")
	record "$1" "$2" found "$found"
	paths=$paths$newline$found
}

survey_kubelet() {
	# An empty line parts the two units.
	units=$(briefly systemctl show kubelet containerd -p ActiveState -p SubState -p UnitFileState -p NRestarts -p MainPID \
		-p ExecStart -p Environment -p EnvironmentFiles 2>/dev/null)
	unit=${units%%"$newline$newline"*}
	last MainPID= "$units" && containerd_pid=$value
	set --
	for property in ActiveState SubState UnitFileState NRestarts; do last "$property=" "$unit" && set -- "$@" "$value"; done
	last MainPID= "$unit" && age "$value"
	record service "$@" "$age"
	flags=$(printf '%s\n' "$unit" | kubelet_flags)
	printf '%s\n' "$flags"

	paths=
	flag config && kubelet_config kubelet-config "${value:-/var/lib/kubelet/config.yaml}"
	flag config-dir
	[ -z "$value" ] || for file in "$root$value"/*.conf; do
		[ -f "$file" ] && kubelet_config kubelet-drop-in "${file#"$root"}"
	done
	flag pod-manifest-path && [ -n "$value" ] || last "staticPodPath$tab" "$paths"
	manifests=$value
	flag container-runtime-endpoint && [ -n "$value" ] || last "containerRuntimeEndpoint$tab" "$paths"
	socket=${value#unix://} && : "${socket:=/run/containerd/containerd.sock}"
	file=$root/var/lib/kubelet/instance-config.yaml
	[ ! -f "$file" ] || sed -n "s/^containerRuntimeEndpoint:[ \"']*\([^ \"'#\r]*\).*/kubeadm-socket$tab\1\n/p" "$file"
}

survey_manifests() {
	# The glob leaves out dot files, and so does the kubelet.
	[ -z "$manifests" ] || for file in "$root${manifests%/}"/*; do
		[ -f "$file" ] || continue
		if [ "$(head -c 64 "$file" | tr -cd '[:graph:]' | cut -c 1)" = '{' ]; then
			outline=$(json_outline 'kind|name|namespace' "$file" | encode)
		else
			outline=$(head -c "$largest" "$file" | tr -d '\r\000' | awk '
				/^[ \t]*(#|$)/ { next }
				/^---/ { if (begun) exit; next }
				{ begun = 1; match($0, /^ */); indent = RLENGTH }
				indent == 0 { inside = 0; depth = 0 }
				/^kind: *["\047]?Pod["\047]? *(#|$)/ { print "kind: Pod" }
				/^metadata:/ {
					inside = 1; print "metadata:"
					while (match($0, /[{,] *name(space)?: *[^,} ]+/)) {
						field = substr($0, RSTART, RLENGTH); $0 = substr($0, RSTART + RLENGTH)
						sub(/^. */, "", field); print "  " field
					}
					next
				}
				inside && !depth { depth = indent }
				inside && indent == depth && $1 ~ /^name(space)?:$/ { print "  " $1 " " $2 }' | encode)
		fi
		record manifest "${file#"$root"}" "$outline" "$(argument feature-gates "$file" | tr '\n' ' ')"
	done
}

# containerd's settings, as records. Of the sections that hold logins, only their presence is told.
containerd_settings() {
	file='' previous=''
	set -f
	# shellcheck disable=SC2013 # words are wanted
	for word in $(tr '\000=' '  ' 2>/dev/null <"$root/proc/${containerd_pid:-0}/cmdline"); do
		case $previous in -c | --config) file=$word ;; esac
		previous=$word
	done
	briefly containerd ${file:+--config "$file"} config dump 2>/dev/null | awk '
		{ gsub(/["\047]/, ""); gsub(/\/\/[^\/ ]*@/, "//") }
		$1 ~ /^\[/ { section = $1; gsub(/[][]/, "", section); cri = section ~ /^plugins\.io\.containerd\.(grpc\.v1\.cri|cri\.v1)/; next }
		{ key = $1; sub(/^[^=]*= */, ""); gsub(/[][,]/, " "); $1 = $1; registry = section }
		$0 == "" { next }
		section == "" && key == "root" { print "image-store\t" $0 }
		section == "" && key == "version" { version = $0 }
		!cri { next }
		key == "sandbox_image" || section ~ /pinned_images$/ && key == "sandbox" { print "pause\t" $0 }
		section ~ /\.cni$/ && key == "conf_dir" { print "cni-conf-dir\t" $0 }
		section ~ /\.cni$/ && key ~ /^bin_dirs?$/ { print "cni-bin-dirs\t" $0 }
		section ~ /\.registry$/ && key == "config_path" { hosts = $0 }
		key == "endpoint" && sub(/.*\.registry\.mirrors\./, "", registry) { mirrors = mirrors "mirror\t" registry "\t" $0 "\n" }
		section ~ /\.registry\.(configs\..*\.auth|auths\..*|headers)$/ { login = 1 }
		END {
			if (hosts == "" && mirrors == "" && version >= 3) hosts = "/etc/containerd/certs.d"
			if (hosts != "") print "hosts-dirs\t" hosts; else printf "%s", mirrors
			if (login) print "registry-login"
		}'
}

registry_hosts() {
	for file in "$root$1"/*/hosts.toml; do
		[ -f "$file" ] || continue
		name=${file%/*}
		NAME=${name##*/} awk '
			{ gsub(/["\047\r \t]/, ""); if (gsub(/\/\/[^\/]*@/, "//")) login = 1 }
			/^\[(.*\.)?header\]/ || /^client=/ { login = 1; next }
			sub(/^\[host\./, "") { sub(/\](#.*)?$/, ""); host[++n] = $0; next }
			sub(/^server=/, "") { sub(/#.*/, ""); host[0] = $0 }
			/^override_path=true/ { exact[n + 0] = "exact" }
			END {
				for (i = 1; i <= n; i++) print "registry-host\t" ENVIRON["NAME"] "\t" host[i] "\t" exact[i]
				if (host[0] != "") print "registry-server\t" ENVIRON["NAME"] "\t" host[0] "\t" exact[0]
				if (login) print "registry-login"
			}' "$file"
	done
}

# cri SERVICE/METHOD: a gRPC call with an empty request. curl stands in for crictl, which hosts may lack.
cri() {
	printf '\000\000\000\000\000' | curl -q -s -m 5 --noproxy '*' --http2-prior-knowledge --unix-socket "$root$socket" \
		-H 'content-type: application/grpc' -H 'te: trailers' --data-binary @- "http://localhost/runtime.v1.$1"
}

survey_runtime() {
	if [ ! -S "$root$socket" ]; then
		record runtime "$socket" no-socket
	else
		# Only 7 (refused) and 28 (timed out) mean silence: a server that lacks the call may reset the stream.
		answer=$({ cri RuntimeService/Version 2>/dev/null; case $? in 7 | 28) printf silent ;; esac; } | encode)
		if [ "$answer" = c2lsZW50 ]; then # "silent", encoded
			record runtime "$socket" silent
		elif [ -z "$answer" ] && ! curl -q --version 2>/dev/null | grep -q HTTP2; then
			record runtime "$socket" not-asked
		else
			record runtime "$socket" asked "$answer" "$(cri ImageService/ListImages | encode)"
		fi
	fi

	settings=
	case $socket in */containerd.sock) settings=$(containerd_settings) ;; esac
	printf '%s\n' "$settings"
	configured() { last "$1$tab" "$settings"; }
	configured image-store && image_store=$value
	configured hosts-dirs && IFS=': '
	for dir in $value; do registry_hosts "$dir"; done
	configured cni-bin-dirs
	for dir in $value; do
		for file in "$root$dir"/*; do [ -f "$file" ] && [ -x "$file" ] && record cni-binary "${file##*/}"; done
	done
	configured cni-conf-dir && dir=$value
	[ -z "$dir" ] || for file in "$root${dir%/}"/*; do
		case $file in *.conf | *.conflist | *.json)
			[ -f "$file" ] && record cni-config "${file#"$root"}" "$(json_outline 'type|cniVersion' "$file")" ;;
		esac
	done
}

# certificate RENEWAL PATH: the certificates on standard input, and nothing else of it.
certificate() {
	record certificate "$1" "$2" "$(awk '
		{ sub(/\r$/, "") }
		/^-----/ { inside = $0 == "-----BEGIN CERTIFICATE-----"; if (inside) printf " "; next }
		inside { printf "%s", $0 }')"
}
certificate_file() { [ ! -f "$root$2" ] || certificate "$1" "$2" <"$root$2"; }

# kubeconfig_certificate RENEWAL PATH: the client certificate that a kubeconfig embeds or names.
kubeconfig_certificate() {
	[ -f "$root$2" ] || return 0
	client=$(sed -n "s/^ *\(client-certificate[a-z-]*\):[ \"']*\([^ \"'\r]*\).*/\1 \2/p" "$root$2")
	# Of several users, the one in use cannot be told from here.
	case $client in
	*client-certificate*client-certificate*) ;;
	client-certificate-data\ *) printf '%s' "${client#* }" | base64 -d 2>/dev/null | certificate "$1" "$2" ;;
	*/kubelet-client-current.pem) certificate_file kubelet "${client#* }" ;;
	client-certificate\ /*) certificate_file hand "${client#* }" ;;
	esac
}

survey_certificates() {
	flag kubeconfig && kubeconfig_certificate hand "${value:-/etc/kubernetes/kubelet.conf}"
	apiserver=$root/etc/kubernetes/manifests/kube-apiserver.yaml
	pki=
	[ ! -f "$apiserver" ] || pki=$(argument service-account-signing-key-file "$apiserver" | sed -n '1s,/sa\.key$,,p')
	certificate_file hand "${pki:=/etc/kubernetes/pki}/ca.crt"
	[ -f "$apiserver" ] || return 0
	# kubeadm renews only what it has the authority's key for.
	renewal() { if [ -f "$root$pki/$1.key" ]; then echo upgrade; else echo hand; fi; }
	for name in admin controller-manager scheduler; do kubeconfig_certificate "$(renewal ca)" "/etc/kubernetes/$name.conf"; done
	for name in apiserver apiserver-kubelet-client; do certificate_file "$(renewal ca)" "$pki/$name.crt"; done
	certificate_file hand "$pki/front-proxy-ca.crt"
	certificate_file "$(renewal front-proxy-ca)" "$pki/front-proxy-client.crt"
	if [ -f "$etcd" ]; then
		certificate_file hand "$pki/etcd/ca.crt"
		for name in etcd/server etcd/peer etcd/healthcheck-client apiserver-etcd-client; do certificate_file "$(renewal etcd/ca)" "$pki/$name.crt"; done
	else
		for name in etcd-cafile etcd-certfile; do certificate_file hand "$(argument "$name" "$apiserver")"; done
	fi
}

# ask_etcd PATH CURL-OPTION...: one call to the member's JSON gateway. The record holds curl's status and its output.
ask_etcd() {
	path=$1 && shift
	answer=$(curl -q -sS -m 5 --noproxy '*' --cacert "$root$(argument trusted-ca-file "$etcd")" \
		--cert "$root$pki/etcd/healthcheck-client.crt" --key "$root$pki/etcd/healthcheck-client.key" "$@" "$url$path" 2>&1)
	status=$?
	record etcd-answer "$path" "$status" "$(printf '%s' "$answer" | encode)"
	return "$status"
}

survey_etcd() {
	[ -f "$etcd" ] || return 0
	etcd_data=$(argument data-dir "$etcd") && : "${etcd_data:=/var/lib/etcd}"
	record etcd "$(kibibytes "$etcd_data")" "$(argument quota-backend-bytes "$etcd")" \
		"$(sed -n '/name: *"*ETCD_QUOTA_BACKEND_BYTES/{n;s/[^0-9]//gp;}' "$etcd")"
	url=$(argument advertise-client-urls "$etcd" | cut -d , -f 1)
	ask_etcd /v3/maintenance/status -d '{}' || return 0
	ask_etcd /v3/cluster/member/list -d '{}'
	ask_etcd '/health?exclude=NOSPACE&exclude=CORRUPT' && ask_etcd /v3/maintenance/alarm -d '{}'
}

kibibytes() { [ ! -e "$root$1" ] || briefly du -skxH "$root$1" 2>/dev/null | cut -f 1; }

survey_disks() {
	flag root-dir
	set --
	for disk in work=/var/lib/upgraded packages=/var/cache/apt/archives programs=/usr/bin kubeadm-backups=/etc/kubernetes/tmp \
		"kubelet=${value:-/var/lib/kubelet}" ${image_store:+"images=$image_store"} ${etcd_data:+"etcd=$etcd_data"}; do
		dir=$root/${disk#*=}
		until [ -e "$dir/" ]; do dir=${dir%/*}; done
		record disk "${disk%%=*}" "${disk#*=}" "$dir/"
		set -- "$@" "$dir/"
	done
	briefly stat -L -c "device$tab%n$tab%d" "$@"
	briefly stat -f -c "space$tab%n$tab%S$tab%b$tab%a$tab%c$tab%d" "$@"
	record kubeadm-backups "$(kibibytes /etc/kubernetes/tmp)"
}

survey_dpkg() {
	dpkg=$root/var/lib/dpkg
	[ -f "$dpkg/status" ] || return 0
	briefly lslocks -n -r -u -o PID,COMMAND,PATH 2>/dev/null | while read -r pid command path; do
		case $path in /var/lib/dpkg/lock* | /var/lib/apt/lists/lock | /var/cache/apt/archives/lock)
			age "$pid" && record lock "$path" "$pid" "$command" "$age" ;;
		esac
	done
	for file in "$dpkg"/updates/[0-9]*; do [ -f "$file" ] && record dpkg-journal && break; done
	# Beside the conffiles only the units are worth hashing: people edit those, and an install overwrites them.
	listed=$(awk -v info="$dpkg/info" '
		BEGIN { split("kubeadm kubelet", ours, " ") }
		/^Package: / { name = $2; next }
		/^Status: / { if ($3 != "ok" || $4 ~ /^(half-|unpacked)/) print "unfinished", name; next }
		(name == "kubeadm" || name == "kubelet") && /^ \/[^ ]* [0-9a-f]*$/ { conffiles[name] = conffiles[name] "conffile " name " " $2 " " $1 "\n" }
		END {
			for (i = 1; i in ours; i++) {
				printf "%s", conffiles[ours[i]]
				while ((getline < (info "/" ours[i] ".md5sums")) > 0) if (/\/systemd\//) print "plain", ours[i], $1, "/" substr($0, 35)
			}
		}' "$dpkg/status")
	set --
	while read -r _ _ _ path; do [ ! -f "$root$path" ] || set -- "$@" "$root$path"; done <<-END
		$listed
	END
	digests=$(md5sum "$@" </dev/null)
	while read -r kind package digest path; do
		[ "$kind" != unfinished ] || record unfinished "$package"
		[ ! -f "$root$path" ] || case $digests$newline in
		*"$digest  $root$path$newline"*) ;;
		*) record edited "$path" "$package" "$kind" ;;
		esac
	done <<-END
		$listed
	END
}

survey_keyrings() {
	set -- /dev/null
	for file in "$root"/etc/apt/sources.list "$root"/etc/apt/sources.list.d/*.list "$root"/etc/apt/sources.list.d/*.sources; do
		[ ! -f "$file" ] || set -- "$@" "$file"
	done
	awk '
		function judge() {
			if (entry ~ /k8s|kubernetes|\/v1\.[0-9]+\/deb/ && tolower(entry) !~ /enabled: *no/ && sub(/.*[Ss]igned-[Bb]y[=:] */, "", entry) &&
				match(entry, /^\/[^] ,\r]*/) && !seen[path = substr(entry, 1, RLENGTH)]++) print path
			entry = ""
		}
		FNR == 1 || /^[ \t\r]*$/ { judge() }
		FILENAME ~ /\.sources$/ { if (!/^#/) entry = entry " " $0; next }
		/^ *deb / { entry = $0; judge() }
		END { judge() }' "$@" | while read -r path; do
		# With no home directory and no keyring, gpg writes nothing.
		record keyring "$path" "$(briefly gpg --batch --no-options --homedir /nonexistent --no-keyring --trust-model always \
			--with-colons --show-keys "$root$path" 2>/dev/null | awk -F : '$1 == "pub" { printf "%d ", $7 }')"
	done
}

read -r kernel </proc/sys/kernel/osrelease
record start "$(date +%s.%N)" "$kernel"
if [ -f "$root/sys/fs/cgroup/cgroup.controllers" ]; then record cgroups 2; elif [ -d "$root/sys/fs/cgroup/memory" ]; then record cgroups 1; fi
[ ! -f "$root/proc/swaps" ] || while read -r file _; do [ "$file" = Filename ] || record swap "$file"; done <"$root/proc/swaps"
etcd=$root/etc/kubernetes/manifests/etcd.yaml
survey_kubelet
survey_manifests
survey_runtime
survey_certificates
survey_etcd
survey_disks
survey_dpkg
survey_keyrings
record end "$(date +%s.%N)"
