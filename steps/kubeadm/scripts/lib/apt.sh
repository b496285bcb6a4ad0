#!/bin/sh
# apt, pointed at another minor's repository through a private directory: the host's own
# sources and lists stay as they are until the packages are installed.

export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 APT_LISTCHANGES_FRONTEND=none

# CRI-O's repositories are laid out by minor too, and are not ours to switch.
MINOR_REPO='/v1\.[0-9]+/deb'
NOT_OURS='^[[:space:]]*#|cri-o'

apt_sources() {
	for file in /etc/apt/sources.list /etc/apt/sources.list.d/*.list /etc/apt/sources.list.d/*.sources; do
		[ ! -f "$file" ] || echo "$file"
	done
}

# sources_matching PATTERN lists the source files with a Kubernetes repository that matches.
sources_matching() {
	apt_sources | while IFS= read -r file; do
		if grep -Ev "$NOT_OURS" "$file" | grep -Eq "$1"; then echo "$file"; fi
	done
}

# switched VERSION FILE prints FILE with its repository at VERSION's minor, unless the host has that one already.
switched() {
	switched_minor=$(echo "$1" | cut -d. -f2)
	if [ -n "$(sources_matching "/v1\\.$switched_minor/deb")" ]; then
		cat "$2"
	else
		sed -E "/$NOT_OURS/!s#$MINOR_REPO#/v1.$switched_minor/deb#g" "$2"
	fi
}

# switch_repository VERSION makes the change that the documented procedure makes by hand.
switch_repository() {
	sources_matching "$MINOR_REPO" | while IFS= read -r file; do
		next=$(switched "$1" "$file")
		[ "$next" != "$(cat "$file")" ] || continue
		cp -p "$file" "$file.dpkg-new"
		printf '%s\n' "$next" >"$file.dpkg-new"
		sync "$file.dpkg-new"
		mv "$file.dpkg-new" "$file"
	done
}

# use_login_proxy gives apt the proxy that it has when an operator runs it.
use_login_proxy() {
	[ -f /etc/environment ] || return 0
	while IFS= read -r variable; do
		[ -z "$variable" ] || export "${variable?}"
	done <<-VARIABLES
		$(sed -En 's/^(export +)?((https?|no)_proxy=)/\2/p' /etc/environment | tr -d "\"'")
	VARIABLES
}

# apt_prepare DIR VERSION refreshes only the Kubernetes repository, so that a dead one elsewhere stops nothing.
apt_prepare() {
	APT=$1
	use_login_proxy
	rm -rf "$APT/sources" "$APT/refresh" "$APT/lists"
	mkdir -p "$APT/sources" "$APT/refresh" "$APT/lists/partial" "$APT/cache/archives/partial"
	ours=$(sources_matching "$MINOR_REPO")
	apt_sources | while IFS= read -r file; do
		name=$(printf %s "${file#/etc/apt/}" | tr / _)
		switched "$2" "$file" >"$APT/sources/$name"
		# A mirror that is not laid out by minor could be any of the sources.
		if [ -z "$ours" ] || echo "$ours" | grep -Fxq "$file"; then cp "$APT/sources/$name" "$APT/refresh"; fi
	done
	cat >"$APT/apt.conf" <<-CONF
		Dir::Etc::SourceList "/dev/null";
		Dir::Etc::SourceParts "$APT/sources";
		Dir::State::Lists "$APT/lists";
		Dir::Cache "$APT/cache";
		Dir::Cache::Archives "$APT/cache/archives";
		APT::Sandbox::User "root";
		APT::Update::Error-Mode "any";
		Acquire::Languages "none";
		Acquire::Retries "2";
		#clear APT::Update::Pre-Invoke;
		#clear APT::Update::Post-Invoke;
		#clear APT::Update::Post-Invoke-Success;
	CONF
	apt_get -o "Dir::Etc::SourceParts=$APT/refresh" -qq update >&2
}

# apt_add_other_lists lends the host's lists of its other repositories, for new dependencies.
apt_add_other_lists() {
	for list in /var/lib/apt/lists/*_*; do
		[ ! -f "$list" ] || [ -e "$APT/lists/${list##*/}" ] || ln -s "$list" "$APT/lists"
	done
}

apt_get() { apt-get -c "$APT/apt.conf" "$@" </dev/null; }

# offered PACKAGE lists the versions in the repositories, the preferred one first.
offered() { apt-cache -c "$APT/apt.conf" madison "$1" | awk -F' *[|] *' '$3 !~ /Sources$/ {print $2}'; }

# pinned PACKAGE VERSION prints PACKAGE=VERSION-REVISION.
pinned() {
	pinned=$(offered "$1" | awk -v want="$2-" 'index($0, want) == 1 {print; exit}')
	[ -n "$pinned" ] || fail "no repository on this host offers $1 $2"
	echo "$1=$pinned"
}

# installed PACKAGE prints its version without the revision, or nothing. A half-configured package is marked.
installed() {
	dpkg-query -W -f '${Status} ${Version}\n' "$1" 2>/dev/null | awk '
		$3 == "not-installed" || $3 == "config-files" {next}
		{sub(/-.*/, "", $4); print $4 ($3 == "installed" ? "" : "+unfinished")}'
}

# unpack PACKAGE VERSION DIR puts the package's program in DIR without installing it.
unpack() {
	unpack_pin=$(pinned "$1" "$2")
	(cd "$APT/cache/archives" && apt_get -qq download "$unpack_pin" >&2)
	dpkg-deb --fsys-tarfile "$APT/cache/archives/$1_${unpack_pin#*=}"_*.deb | tar -xO "./usr/bin/$1" >"$3/$1.part"
	chmod 700 "$3/$1.part"
	sync "$3/$1.part"
	mv "$3/$1.part" "$3/$1"
}

# download PACKAGE=VERSION... fetches the packages and what they need, ready for install_staged.
download() {
	download_pins=
	for wanted in "$@"; do
		download_pins="$download_pins $(pinned "${wanted%=*}" "${wanted#*=}")"
	done
	apt_add_other_lists
	# shellcheck disable=SC2086 # one word for each package
	apt_get -qq -o Debug::NoLocking=1 install --download-only --reinstall --no-remove --no-install-recommends \
		--allow-change-held-packages --allow-downgrades $download_pins
	echo "$download_pins" | put "$APT/pins"
}

# patiently COMMAND...: waits for whoever else is using dpkg, and never breaks their lock.
patiently() {
	patiently_tries=0
	until "$@" >"$WORK/dpkg.out" 2>&1; do
		patiently_tries=$((patiently_tries + 1))
		if [ "$patiently_tries" -ge 600 ] || ! grep -Eq 'Could not get lock|(is|was) locked by' "$WORK/dpkg.out"; then
			cat "$WORK/dpkg.out"
			return 1
		fi
		waiting "$(grep -E -m1 'Could not get lock|locked by' "$WORK/dpkg.out")"
		sleep 1
	done
	cat "$WORK/dpkg.out"
}

set_holds() { dpkg --set-selections <"$WORK/holds"; }

# mend_packages finishes an install of ours that was interrupted, and puts the holds back.
# The record of holds exists only while one is under way.
mend_packages() {
	[ -f "$WORK/holds" ] || return 0
	mend_status=0
	patiently dpkg --force-confdef --force-confold --configure -a || mend_status=$?
	patiently set_holds
	[ "$mend_status" = 0 ] && rm "$WORK/holds"
}

# install_staged DIR [APT OPTION...]
install_staged() {
	APT=$1
	shift
	[ -f "$APT/pins" ] || fail "the packages staged in $APT are gone"
	# What dpkg cannot configure, the reinstall may mend.
	mend_packages || :
	# apt lifts the hold of every package that it changes.
	[ -f "$WORK/holds" ] || dpkg --get-selections | awk '$2 == "hold"' | put "$WORK/holds"
	install_status=0
	# shellcheck disable=SC2046 # one word for each package
	patiently apt_get -qq -o Dpkg::Use-Pty=0 -o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold \
		install --reinstall --no-remove --no-install-recommends --allow-change-held-packages "$@" $(cat "$APT/pins") || install_status=$?
	patiently set_holds
	[ "$install_status" = 0 ] || return "$install_status"
	rm "$WORK/holds"
}
