# shellcheck shell=bash
# A private copy of PostgreSQL with the extension installed, and throwaway
# servers that run from it.  Sourced by the tests, the demo and the benchmarks.
#
# Everything lives in one temporary directory, $sandbox, and servers listen
# only on sockets inside it.  On exit they are stopped and it is removed.

top=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=scripts/packages.sh
source "$top/scripts/packages.sh"

# The prefix for commands that run a server, which refuses to run as root.
unprivileged=()
if ((EUID == 0)); then
	unprivileged=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
fi

give_to_server_user() {
	((EUID != 0)) || chown -R nobody: "$@"
}

# Create $sandbox, and forget whatever could lead a client to another server.
create_sandbox() {
	local name

	for name in $(compgen -e -X '!PG[A-Z]*'); do unset "$name"; done
	unset MAKEFLAGS MAKELEVEL MFLAGS
	umask 022
	sandbox=$(mktemp -d -t query_booster.XXXXXX)
	give_to_server_user "$sandbox"
	trap remove_sandbox EXIT
	trap 'exit 130' INT TERM HUP
}

# End a process that we started, and its descendants.
end_process_tree() {
	local child children

	children=$(cat /proc/"$1"/task/*/children 2>/dev/null) || true
	kill "$1" 2>/dev/null || true
	for child in $children; do end_process_tree "$child"; done
}

remove_sandbox() {
	local job pid_file

	trap '' INT TERM HUP
	for job in $(jobs -p); do end_process_tree "$job"; done
	wait
	cd /
	while read -r pid_file; do
		"${unprivileged[@]}" pg_ctl -s -D "${pid_file%/*}" -m immediate stop 2>/dev/null || true
	done < <(find "$sandbox" -name postmaster.pid)
	rm -rf "$sandbox"
}

# PostgreSQL finds its files relative to its programs, except in builds for
# conda.  Those hold absolute paths, padded with zero bytes to leave room for
# rewriting them, as conda did when it installed them.
rewrite_conda_paths() {
	local bindir

	bindir=$("$PG_CONFIG" --bindir)
	OLD=${bindir%/bin} ROOT=$sandbox/install perl -0777 -pi -e '
		my $room = length $ENV{ROOT};
		s{(\Q$ENV{OLD}\E/(?:bin|lib|share))\0{$room}(?=\0)}{$ENV{ROOT}$1}g' \
		"$sandbox/install$bindir"/{postgres,initdb,pg_config}
	[[ $(pg_config --sharedir) == "$sandbox"/* ]] ||
		die "the installation in $bindir cannot run from a copy"
}

# Copy the installation, and put the copy first in PATH.
stage_postgres() {
	local option directory

	for option in --bindir --pkglibdir --sharedir; do
		directory=$("$PG_CONFIG" $option)
		mkdir -p "$sandbox/install$directory"
		cp -R "$directory/." "$sandbox/install$directory"
	done
	PATH=$sandbox/install$("$PG_CONFIG" --bindir):$PATH
	[[ $(pg_config --sharedir) == "$sandbox"/* ]] || rewrite_conda_paths
}

# Run make in a build directory of its own, with this machine's compiler: an
# installation that was built elsewhere may name a compiler, a warning option
# and a header (xlocale.h) that are not here.
make_extension() {
	local build=$sandbox/build compiler=${CC:-gcc} flags

	mkdir -p "$build"
	echo '#include <locale.h>' >"$build/xlocale.h"
	flags=$("$PG_CONFIG" --cflags)
	if command -v ccache >/dev/null; then compiler="ccache $compiler"; fi
	CCACHE_NOHASHDIR=1 make -s -j "$(nproc)" -C "$build" -f "$top/Makefile" \
		CC="$compiler" with_llvm=no \
		CFLAGS="${flags/-Wmissing-variable-declarations/} ${COPT:-}" "$@"
}

stage_extension() {
	echo "Building for $("$PG_CONFIG" --version)"
	find "$sandbox/install" -name 'query_booster*' -prune -exec rm -r {} +
	make_extension install DESTDIR="$sandbox/install"
}

# All of the above.  The arguments are further packages that are needed.
prepare_sandbox() {
	need_postgres "$@"
	create_sandbox
	stage_postgres
	stage_extension
}

# server_ctl ARGUMENT...: pg_ctl for the current server.
server_ctl() {
	(cd "$sandbox" && "${unprivileged[@]}" pg_ctl -s -t 600 -D "$PGHOST/data" -l "$PGHOST/log" "$@") ||
		{
			tail "$PGHOST/log" >&2
			return 1
		}
}

# create_server NAME [SETTING...]: make a cluster and point clients at it.  It
# preloads the extension unless a setting says otherwise.  Its directory,
# $PGHOST, holds its socket, "data" and "log".
create_server() {
	export PGHOST=$sandbox/$1 PGPORT=5432 PGUSER=postgres PGDATABASE=postgres
	shift
	mkdir "$PGHOST"
	give_to_server_user "$PGHOST"
	(cd "$sandbox" && "${unprivileged[@]}" initdb --no-sync --auth=trust --username=postgres \
		--encoding=UTF8 --locale=C.UTF-8 "$PGHOST/data" >/dev/null)
	printf '%s\n' "listen_addresses = ''" "unix_socket_directories = '$PGHOST'" \
		"shared_preload_libraries = query_booster" "$@" >>"$PGHOST/data/postgresql.conf"
}

start_server() {
	create_server "$@"
	server_ctl start
}

restart_under_valgrind() {
	cp "$top/bench/stress/valgrind.supp" "$PGHOST"
	cat >"$PGHOST/valgrind" <<-END
		#!/bin/sh
		exec valgrind --quiet --leak-check=no --num-callers=30 \\
			--suppressions="$PGHOST/valgrind.supp" --log-file="$PGHOST/valgrind.%p.log" \\
			"$(command -v postgres)" "\$@"
	END
	chmod +x "$PGHOST/valgrind"
	server_ctl stop
	server_ctl start -p "$PGHOST/valgrind"
}

# Succeeds if there are any.
print_valgrind_reports() {
	find "$PGHOST" -maxdepth 1 -name 'valgrind.*.log' -exec cat {} + | grep .
}

# psql for scripts: bare values, and the first error is fatal.
sql() {
	psql -X -q -A -t -v ON_ERROR_STOP=1 "$@"
}

# pgbench_tps ARGUMENT...: run pgbench, and print its transactions a second.
pgbench_tps() {
	local output

	output=$(pgbench --no-vacuum "$@" 2>&1) || die "pgbench failed: $output"
	sed -n 's/^tps = \([0-9.]*\).*/\1/p' <<<"$output"
}

print_active_optimizations() {
	sql -c "SELECT format('  %s (%s): %s', kind, pg_size_pretty(bytes),
						  replace(ddl, E'\n', E'\n      '))
			FROM query_booster.optimizations() WHERE state = 'active' ORDER BY id"
}

# keep_evidence NAME FILE...: save files from the sandbox in tmp_check/NAME.
keep_evidence() {
	local kept=$top/tmp_check/$1

	rm -rf "$kept"
	mkdir -p "$kept"
	cp -R "${@:2}" "$kept"
	echo "--- logs and results are in $kept"
}
