# shellcheck shell=bash
# Finding PostgreSQL, and installing missing Debian packages.  Sourced.

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

as_root() {
	if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

update_package_lists() {
	[[ -v package_lists_updated ]] || as_root apt-get -qq update
	package_lists_updated=yes
}

# Install those of the given packages that are missing.  On a system without
# dpkg, providing their equivalents is up to the user.
need_packages() {
	local package missing=() status=0
	local no_cluster=/etc/postgresql-common/createcluster.d/query_booster.conf

	command -v dpkg-query >/dev/null || return 0
	for package; do
		[[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
			missing+=("$package")
	done
	((${#missing[@]})) || return 0

	echo "Installing missing packages: ${missing[*]}"
	((EUID == 0)) || command -v sudo >/dev/null ||
		die "sudo is not available; as root, run: apt-get install ${missing[*]}"
	update_package_lists

	# A server package would otherwise create and start a cluster.
	echo 'create_main_cluster = false' |
		as_root install -D -m 644 /dev/stdin "$no_cluster"
	as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq install \
		--no-install-recommends --no-upgrade "${missing[@]}" >/dev/null || status=$?
	as_root rm "$no_cluster"
	((status == 0)) || die "could not install: ${missing[*]}"
}

# The major version of the distribution's own PostgreSQL.
distribution_major() {
	update_package_lists >&2
	apt-cache depends postgresql | sed -n 's/.*Depends: postgresql-\([0-9]*\)$/\1/p'
}

# Set PG_CONFIG to a complete installation, and pg_major to its version.
need_postgres() {
	PG_CONFIG=${PG_CONFIG:-pg_config}
	if command -v "$PG_CONFIG" >/dev/null; then
		pg_major=$("$PG_CONFIG" --version | sed 's/^PostgreSQL \([0-9]*\).*/\1/')
		PG_CONFIG=$("$PG_CONFIG" --bindir)/pg_config
	elif [[ $PG_CONFIG == pg_config ]] && command -v apt-cache >/dev/null; then
		pg_major=$(distribution_major)
		PG_CONFIG=/usr/lib/postgresql/$pg_major/bin/pg_config
	else
		die "cannot run \"$PG_CONFIG\"; set PG_CONFIG to the pg_config of PostgreSQL 15 to 18"
	fi
	((pg_major >= 15 && pg_major <= 18)) ||
		die "found PostgreSQL $pg_major, but need 15 to 18; install one and set PG_CONFIG"

	local packages=(gcc make libc6-dev "$@")
	if [[ $PG_CONFIG == /usr/lib/postgresql/* ]]; then
		packages+=("postgresql-$pg_major" "postgresql-server-dev-$pg_major" libpq-dev libicu-dev)
	fi
	need_packages "${packages[@]}"
	export PG_CONFIG
}
