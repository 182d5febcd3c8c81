# Helpers for the tests of reordering.  They work in the database "postgres".
package Reorder;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;

our @EXPORT_OK = qw(@STEPS sql create_scattered propose_order reorder
  start_psql finish_psql start_apply start_reorder finish_reorder checksum
  is_ordered orphans is_intact start_standby wait_for_feedback);
our %EXPORT_TAGS = (all => \@EXPORT_OK);

# With no statement recorded there is nothing to replay, and so no timing can
# decide a test.
## no critic (RequireLocalizedPunctuationVars)
$ENV{PGOPTIONS} = '-c query_booster.mode=off';
## use critic

# The stop points at which readers go on, in order.
our @STEPS = map { "reorder_$_" }
  qw(locked recorded copied indexed swapped approved);

sub sql
{
	my ($node, $script) = @_;

	return $node->safe_psql('postgres', $script);
}

# A table whose plots are spread over all pages.  Every 50th row is TOASTed.
sub create_scattered
{
	my ($node, $table, $kind) = @_;

	$kind //= '';
	sql($node, <<~"END");
		SET client_min_messages = warning;
		CREATE EXTENSION IF NOT EXISTS amcheck;
		CREATE $kind TABLE $table (id int PRIMARY KEY, plot int, n int, note text);
		CREATE INDEX ${table}_plot ON $table (plot);
		INSERT INTO $table
		SELECT g, g * 7919 % 1000, 0,
			   (SELECT string_agg(md5(g || '.' || i), '')
				FROM generate_series(1, CASE WHEN g % 50 = 0 THEN 200 ELSE 3 END) i)
		FROM generate_series(1, 5000) g;
		VACUUM ANALYZE $table;
		END
	return;
}

# A standby that reports its snapshots, unless $conf says otherwise.
sub start_standby
{
	my ($primary, $conf) = @_;
	my $standby = PostgreSQL::Test::Cluster->new('standby');

	$primary->backup('base');
	$standby->init_from_backup($primary, 'base', has_streaming => 1);
	$standby->append_conf('postgresql.conf', <<~'END' . ($conf // ''));
		hot_standby_feedback = on
		wal_receiver_status_interval = 1s
		wal_retrieve_retry_interval = 50ms
		END
	$standby->start;
	wait_for_feedback($primary);
	return $standby;
}

sub wait_for_feedback
{
	my ($primary) = @_;

	wait_until($primary, <<~'END');
		SELECT count(coalesce(s.xmin, backend_xmin)) = 1
		FROM pg_stat_replication LEFT JOIN pg_replication_slots s ON active_pid = pid
		WHERE application_name = 'standby' AND replay_lsn IS NOT NULL
		END
	return;
}

# FNV-1a, by which the ledger names a table.
sub _name_hash
{
	my ($name) = @_;

	use integer;
	my $hash = 0xcbf29ce4 << 32 | 0x84222325;
	$hash = ($hash ^ $_) * (1 << 40 | 0x1b3) for unpack 'C*', $name;
	return sprintf '%x', $hash;
}

# Have any ordering recommended, and return its id.  Lifting a ban does that
# without a workload.
sub propose_order
{
	my ($node, $table, $definition) = @_;
	my $hash = _name_hash("public.$table");
	my $ledger_id = hex(substr $hash, -7) + 1;

	$definition //= '(plot)';
	my $id = sql($node, <<~"END");
		COMMENT ON SCHEMA query_booster IS 'query_booster v1 ledger
		banned ordering id=$ledger_id name=$hash definition=$definition';
		SELECT id FROM query_booster.optimizations()
		WHERE table_name = '$table'::regclass AND state = 'banned';
		END
	sql($node, "CALL query_booster.unban($id)");
	return $id;
}

# Run a script in the background.
sub start_psql
{
	my ($node, $script) = @_;
	my $run = { output => '' };

	$run->{harness} = IPC::Run::start(
		[ qw(psql -XAtq -d), $node->connstr('postgres'), '-c', $script ],
		'>&', \$run->{output},
		IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));
	return $run;
}

# Wait for it.  Returns 'ok', or what it printed if it failed.
sub finish_psql
{
	my ($run) = @_;

	return $run->{harness}->finish ? 'ok' : $run->{output};
}

sub start_apply
{
	my ($node, $id) = @_;

	delete local $ENV{PGOPTIONS};
	return start_psql($node, "CALL query_booster.apply($id)");
}

# Apply an ordering.  Returns as finish_psql does.
sub reorder
{
	my ($node, $id) = @_;

	return finish_psql(start_apply($node, $id));
}

# Start applying an ordering, and wait until the worker stops at $point.
sub start_reorder
{
	my ($node, $id, $point) = @_;

	stop_at($node, $point);
	my $run = start_apply($node, $id);
	$run->{worker} = wait_for_stop_point($node, $point);
	return $run;
}

sub finish_reorder
{
	my ($node, $run) = @_;

	resume($node);
	return finish_psql($run);
}

# A query for a digest of the rows.
sub checksum
{
	my ($table) = @_;

	return "SELECT count(*), md5(string_agg(t::text, '' ORDER BY id)) FROM $table t";
}

sub is_ordered
{
	my ($node, $table, $order) = @_;

	$order //= 'plot';
	return 't' eq sql($node, <<~"END");
		SELECT array_agg(ROW($order) ORDER BY ctid) = array_agg(ROW($order) ORDER BY $order)
		FROM $table
		END
}

# The files of users' relations that no catalog row names.  A checkpoint
# removes the empty ones that dropped relations leave.
sub orphans
{
	my ($node) = @_;

	return sql($node, <<~'END');
		CHECKPOINT;
		SELECT file
		FROM pg_database, pg_ls_dir('base/' || oid) file,
			 CAST(substring(file FROM '^\d+') AS oid) number
		WHERE datname = current_database() AND number >= 16384
		  AND pg_filenode_relation(0, number) IS NULL;
		END
}

# Test that the table has these rows, is sound, and that nothing is left over.
sub is_intact
{
	my ($node, $table, $rows, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	my $found = sql($node, <<~"END" . checksum($table));
		SELECT msg FROM verify_heapam('$table', check_toast => true);
		SELECT 'unsound ' || relname
		FROM pg_index JOIN pg_class c ON c.oid = indexrelid
		WHERE indrelid IN ('$table'::regclass,
						   (SELECT reltoastrelid FROM pg_class WHERE oid = '$table'::regclass))
		  AND CASE WHEN relam = 403 THEN bt_index_check(c.oid, true) IS NULL END;
		SELECT 'left over: ' || relname FROM pg_class WHERE relname LIKE 'pg\\_temp\\_%';
		END
	return is($found . orphans($node), $rows, "$name: same rows, sound, no orphans");
}

1;
