# Whoever waits for a worker's lock gets it.  The worker is held where it would
# stay for ever, so each user's statement succeeds only if it gives way.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;

# A watchdog that is held up for a second must still come before the detector.
my $node = start_node('main', conf => "deadlock_timeout = '10s'");

sub sql { my ($query) = @_; return $node->safe_psql('postgres', $query); }

sub yields
{
	return sql(q{SELECT number FROM query_booster.status() WHERE name = 'yields'});
}

sub send_off
{
	my ($statement) = @_;
	my $session = $node->background_psql('postgres', on_error_stop => 0);

	$session->query_until(qr/sent/, "\\echo sent\n$statement;\n\\echo returned\n");
	return $session;
}

sub finish
{
	my ($session) = @_;

	$session->query_until(qr/returned/, '');
	$session->quit;
	return $session->{stderr};
}

sub make_work
{
	sql('CALL query_booster.remove_all()');
	repeat($node, 5, sub { "SELECT count(*) FROM t WHERE k = $_[0]" });
	return;
}

sub wait_for_worker_to_wait
{
	wait_until($node, q{SELECT count(*) = 1 FROM pg_stat_activity
		WHERE backend_type = 'query_booster worker' AND query = 'waiting for other transactions'});
	return;
}

sql(<<~'SQL');
	CREATE TABLE t AS SELECT g AS id, g % 5000 AS k FROM generate_series(1, 50000) g;
	CREATE TABLE other AS SELECT 1 AS id;
	VACUUM ANALYZE t;
	SQL

# Held at a stop point, the worker has its locks and waits for nobody.
make_work();
stop_at($node, 'build_locked');
my $run = send_off('CALL query_booster.run()');
my $worker = wait_for_stop_point($node, 'build_locked');

my $holder = $node->background_psql('postgres');
$holder->query_safe('BEGIN; UPDATE other SET id = 2');
my $bystander = send_off('UPDATE other SET id = 3');
wait_until($node, 'SELECT count(*) = 1 FROM pg_locks WHERE NOT granted');
sql('INSERT INTO t VALUES (0, 0); VACUUM (SKIP_LOCKED) t; SELECT pg_sleep(0.2)');
is(yields(), 0, 'writes, a vacuum that skips and waits among others disturb nothing');
$holder->query_safe('COMMIT');
finish($bystander);

# With the watchdog stopped, the queue has time to form.
my $launcher = sql(q{SELECT pid FROM pg_stat_activity
	WHERE backend_type = 'query_booster launcher'});
suspend($node, $launcher);
my $migration = send_off('ALTER TABLE t ADD COLUMN a int');
wait_until($node, 'SELECT count(*) = 1 FROM pg_locks WHERE NOT granted');
my $reader = send_off('SELECT count(*) FROM t');
wait_until($node, 'SELECT count(*) = 2 FROM pg_locks WHERE NOT granted');
kill 'CONT', $launcher;
is(finish($migration), '', 'ALTER TABLE gets through in mid-build');
is(finish($reader), '', '... and so does the reader queued behind it');
resume($node);
like(finish($run), qr/gave way/, 'the caller is told why');
cmp_ok(yields(), '>=', 1, 'status() counts it');

# The build waits for a writer, which then wants the table to itself.
make_work();
$holder->query_safe('BEGIN; INSERT INTO t VALUES (0, 0)');
$run = send_off('CALL query_booster.run()');
wait_for_worker_to_wait();
is(sql('SELECT step FROM query_booster.progress()'), 'waiting for other transactions',
	"progress() follows the server's counters");
my (undef, $failed) = $holder->query('ALTER TABLE t ADD COLUMN b int; COMMIT');
is($failed, 0, 'the user does not lose a deadlock');
like(finish($run), qr/is active/, '... because the worker waits without a lock');

# A user's concurrent build waits for the worker's snapshot, on no table of ours.
make_work();
stop_at($node, 'build_locked');
$run = send_off('CALL query_booster.run()');
wait_for_stop_point($node, 'build_locked');
my $before = yields();
sql('CREATE INDEX CONCURRENTLY ON other (id)');
cmp_ok(yields(), '>', $before, 'a wait for its transaction counts too');
resume($node);
finish($run);

run_cycle($node);
is(sql(q{SELECT count(*), bool_and(indisvalid) FROM pg_index WHERE indrelid = 't'::regclass}),
	'1|t', 'the next cycle builds the index, and leaves nothing else');

make_work();
$holder->query_safe('BEGIN; INSERT INTO t VALUES (0, 0)');
$run = send_off(q{SET query_booster.max_build_time = '1s'; CALL query_booster.run()});
like(finish($run), qr/longer than query_booster.max_build_time/,
	'a build that would wait for ever ends at its deadline');
$holder->query_safe('COMMIT');

# Without its watchdog no worker goes on.
make_work();
stop_at($node, 'build_locked');
$run = send_off('CALL query_booster.run()');
wait_for_stop_point($node, 'build_locked');
sql("SELECT pg_terminate_backend($launcher)");
like(finish($run), qr/ERROR/, 'a worker ends with the launcher');
resume($node);
run_cycle($node);
is(sql(q{SELECT count(*) FROM query_booster.optimizations() WHERE state = 'active'}),
	1, 'and the launcher comes back');

$holder->quit;
done_testing();
