# What a rewrite must not cost: disk space, a standby's reads, or a deadlock.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Reorder      qw(:all);
use Test::More;

my $node = start_node('main',
	init => [ allows_streaming => 1 ],
	conf => "query_booster.mode = recommend\nrestart_after_crash = on");
create_scattered($node, 'samples');
my $rows = sql($node, checksum('samples'));
my $id = propose_order($node, 'samples');
my $toast = sql($node,
	"SELECT reltoastrelid::regclass FROM pg_class WHERE relname = 'samples'");

# A crash just after a rollback, with nobody to write out WAL meanwhile.
my $walwriter =
  sql($node, "SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'");
suspend($node, $walwriter);
my $run = start_reorder($node, $id, 'reorder_approved');
sql($node, 'CREATE TABLE flushes_the_copy ()');
sql($node, "SELECT pg_cancel_backend($run->{worker})");
finish_psql($run);
my $offset = -s $node->logfile;
kill 'KILL', $walwriter;
$node->wait_for_log(qr/ready to accept connections/, $offset);
resume($node);
{
	delete local $ENV{PGOPTIONS};
	run_cycle($node);
}
is_intact($node, 'samples', $rows, 'a crash after a rollback');

# A sparse tail makes one part of the table look larger than any disk.
$id = propose_order($node, 'samples');
for my $part ($toast, "${toast}_index", 'samples_plot')
{
	my $file = $node->data_dir . '/' . sql($node, "SELECT pg_relation_filepath('$part')");
	my $bytes = -s $file;

	truncate $file, 2**43 or die "could not extend $file: $!";
	my $outcome = reorder($node, $id);
	truncate $file, $bytes or die "could not restore $file: $!";
	like($outcome, qr/free disk space/, "the copy of $part needs room too");
}

# A standby keeps a lock that was once taken until the transaction ends, so
# the worker cannot give the table back and go on waiting for one of its parts.
my $one = $node->background_psql('postgres');
$one->query_safe("BEGIN; SELECT FROM $toast LIMIT 1");
my $start = $node->lsn('insert');
like(reorder($node, $id), qr/index or the TOAST table/, 'a part in use puts it off');
$one->query_safe('COMMIT');
my $table = sql($node, "SELECT 'samples'::regclass::oid");
sql($node, 'CREATE EXTENSION pg_walinspect');
is( sql($node, <<~"END"), 1, 'standbys were locked out once');
	SELECT count(*) FROM pg_get_wal_records_info('$start', pg_current_wal_flush_lsn())
	WHERE record_type = 'LOCK' AND description ~ 'rel $table\\M'
	END

# This is how pg_repack claims a table.
$one->query_safe("SELECT pg_advisory_lock(16185446, ($table - 2147483648)::int)");
like(reorder($node, $id), qr/pg_repack is at work/, 'a repack puts it off');
$one->query_safe('SELECT pg_advisory_unlock_all()');

# In a window: the worker's ANALYZE waits for one session, that for a second,
# and the second then reads the table.
set_config($node, 'query_booster.maintenance_window' => '00:00-24:00');
$one->query_safe("BEGIN; SET LOCAL deadlock_timeout = '5s'; SELECT pg_advisory_xact_lock(1)");
my $locker = start_psql($node, <<~'END');
	SET deadlock_timeout = '1h';
	LOCK pg_statistic IN SHARE MODE;
	SELECT pg_advisory_xact_lock(1);
	END
wait_until($node, 'SELECT count(*) = 1 FROM pg_locks WHERE NOT granted');
$run = start_apply($node, $id);
wait_until($node, <<~'END');
	SELECT EXISTS (SELECT FROM pg_locks JOIN pg_locks awaited USING (pid)
				   WHERE pg_locks.relation = 'samples'::regclass
					 AND pg_locks.mode = 'AccessExclusiveLock' AND NOT awaited.granted)
		OR EXISTS (SELECT FROM query_booster.history() WHERE reason ~ 'lock timeout')
	END
is($one->query_safe(checksum('samples') . '; COMMIT'), $rows, 'nobody loses a deadlock');
is(finish_psql($locker), 'ok', 'the other session goes on');
like(finish_psql($run), qr/lock timeout/, 'and the worker gives up');
$one->quit;

# The first column of this order stays sorted when the rest does not.
my $load = <<~'END';
	INSERT INTO daily SELECT g / 10000, g * 7919 % 1000, md5(g::text)
	FROM generate_series(0, 29999) g;
	VACUUM ANALYZE daily;
	END
sql($node, "CREATE TABLE daily (day int, device int, note text); $load");
wait_until($node, "SELECT pg_stat_get_tuples_inserted('daily'::regclass) = 30000");
is(reorder($node, propose_order($node, 'daily', '(day, device)')), 'ok', 'ordered by two columns');
sql($node, "TRUNCATE daily; $load");
wait_until($node, "SELECT pg_stat_get_tuples_inserted('daily'::regclass) = 60000");
set_config($node, 'query_booster.mode' => 'auto');
$offset = -s $node->logfile;
{
	delete local $ENV{PGOPTIONS};
	repeat($node, 3, 'SELECT max(note) FROM daily WHERE day = 1 AND device = 5');
	run_cycle($node);
}
like(slurp_file($node->logfile, $offset), qr/reordering public.daily/,
	'disorder in the second column is noticed');

done_testing();
