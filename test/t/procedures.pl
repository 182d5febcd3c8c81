# People's calls: where they may be made, what comes back, and who may call.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;

my $node = start_node('main');

sub sql { my ($query) = @_; return $node->safe_psql('postgres', $query); }

sub error_of
{
	my ($script) = @_;
	my (undef, undef, $error) =
	  $node->psql('postgres', "\\set VERBOSITY verbose\n$script");

	return $error;
}

sub slow_table
{
	my ($name) = @_;

	sql(<<~"SQL");
		CREATE TABLE $name AS
			SELECT g AS id, g % 5000 AS k FROM generate_series(1, 50000) g;
		VACUUM ANALYZE $name;
		SQL
	repeat($node, 5, sub { "SELECT count(*) FROM $name WHERE k = $_[0]" });
	return;
}

sub indexes_on
{
	my ($name) = @_;

	return sql("SELECT count(*) FROM pg_index WHERE indrelid = '$name'::regclass");
}

sub start_call
{
	my ($call) = @_;
	my $session = $node->background_psql('postgres', on_error_stop => 0);

	$session->query_until(qr/sent/, "\\echo sent\n$call;\n\\echo returned\n");
	return $session;
}

sub finish_call
{
	my ($session) = @_;

	$session->query_until(qr/returned/, '');
	$session->quit;
	return $session->{stderr};
}

my $caller = q{FROM pg_stat_activity WHERE query LIKE 'CALL query_booster%'};
my $no_worker = q{SELECT count(*) = 0 FROM pg_stat_activity
	WHERE backend_type = 'query_booster worker'};

for my $name (qw(apply revert ban unban keep))
{
	like(error_of("CALL query_booster.$name(7)"),
		qr/42704: optimization 7 does not exist.*HINT/s,
		"$name relays the worker's error, with its code and hint");
	like(error_of("CALL query_booster.$name(NULL)"),
		qr/22004: id .* cannot be null/, "$name refuses a null");
}
like(error_of('CALL query_booster.ban(-9000000000)'),
	qr/optimization -9000000000 does not exist/, 'any integer is taken');

for my $script (
	'BEGIN; CALL query_booster.run()',
	'DO $$ BEGIN CALL query_booster.run(); EXCEPTION WHEN division_by_zero THEN END $$',
	'CREATE FUNCTION f() RETURNS void LANGUAGE plpgsql
		AS $$ BEGIN CALL query_booster.run(); END $$; SELECT f()')
{
	like(error_of($script), qr/25001: .* inside a transaction block/,
		'refused where the transaction could not end');
}
like(error_of('SET default_transaction_read_only = on; CALL query_booster.reset()'),
	qr/25006/, 'refused in a read-only session');

# Each route has to build: that is what would wait for the caller's snapshot.
slow_table('simple');
like(run_cycle($node), qr/NOTICE:  building \(public\.simple\): \d+%.*is active/s,
	"progress and the worker's notices come back in order");

slow_table('extended');
$node->pgbench('-n -t 1 -M extended', 0, [qr{1/1}], [qr/is active/],
	'extended protocol', { call => 'CALL query_booster.run()' });

slow_table('nested');
sql(<<~'SQL');
	SET default_transaction_isolation = 'repeatable read';
	DO $$ DECLARE r record; BEGIN
		LOCK nested;
		FOR r IN SELECT id FROM nested LIMIT 1 LOOP
			CALL query_booster.run();
		END LOOP;
	END $$
	SQL
is(indexes_on('nested'), 1, 'a DO block gives up its lock and its snapshot');

slow_table('picky');
sql('SET query_booster.min_rows = 1000000; CALL query_booster.run()');
is(indexes_on('picky'), 0, "the caller's settings reach the worker");
run_cycle($node);
is(indexes_on('picky'), 1, '... for that call only');

sql('CREATE ROLE alice LOGIN');
for my $call (qw{run() apply(1) revert(1) ban(1) unban(1) keep(1) remove_all() reset()})
{
	like(error_of("SET ROLE alice; CALL query_booster.$call"),
		qr/42501: permission denied for procedure/, "$call needs a grant");
}
slow_table('granted');
sql('GRANT EXECUTE ON PROCEDURE query_booster.run TO alice;
	SET ROLE alice; CALL query_booster.run()');
is(indexes_on('granted'), 1, 'a grant is enough');

slow_table('held');
stop_at($node, 'build_start');
my $first = start_call('CALL query_booster.run()');
my $worker = wait_for_stop_point($node, 'build_start');
is(sql('SELECT pid, job, phase, table_name FROM query_booster.progress()'),
	"$worker|run|building|held", 'progress() shows the work');
is(sql('SET ROLE alice; SELECT count(*) FROM query_booster.progress()'),
	0, "... but not on another's table");
wait_until($node, "SELECT backend_xmin IS NULL $caller");

# A build that glimpsed the caller's catalog snapshot waits for this lock.
my $callers_transaction = "FROM pg_locks WHERE locktype = 'virtualxid'
	AND pid = (SELECT pid $caller)";
my $glimpsed = sql("SELECT max(virtualxid) $callers_transaction");
ok( $node->poll_query_until(
		'postgres', "SELECT virtualxid <> '$glimpsed' $callers_transaction"),
	'a waiting caller keeps no transaction open for a build to wait on');

my $second = start_call('CALL query_booster.ban(7)');
wait_until($node, "SELECT count(*) = 2 $caller AND wait_event = 'Extension'");
is(sql('SELECT pid FROM query_booster.progress()'), $worker,
	'a second call queues behind the first');
sql("SELECT pg_cancel_backend(pid) $caller AND query LIKE '%run()%'");
like(finish_call($first), qr/canceling statement/, 'the caller can cancel');
like(finish_call($second), qr/does not exist/,
	'... which stops its worker, and lets the next call in');

stop_at($node, 'build_start');
my $leaver = start_call('CALL query_booster.run()');
wait_for_stop_point($node, 'build_start');
$leaver->{run}->kill_kill;
ok($node->poll_query_until('postgres', $no_worker),
	'a caller that disconnects stops its worker');

stop_at($node, 'build_start');
my $bereft = start_call('CALL query_booster.run()');
sql('SELECT pg_terminate_backend(' . wait_for_stop_point($node, 'build_start') . ')');
like(finish_call($bereft), qr/ERROR:  terminating/,
	"the worker's end is an error for the caller, and no more");

stop_at($node, 'build_start');
my $paused = start_call('CALL query_booster.run()');
wait_for_stop_point($node, 'build_start');
set_config($node, 'query_booster.paused' => 'on');
like(finish_call($paused), qr/ERROR: .* stop/, 'pausing cancels a call');
like(error_of('CALL query_booster.run()'), qr/55000: .* while paused/,
	'... and refuses the next');
sql('CALL query_booster.remove_all()');
is(sql(q{SELECT count(*) FROM pg_class WHERE relname LIKE 'qb\_%'}), 0,
	'but things can be undone while paused');
is(sql('SELECT count(*) FROM query_booster.progress()'), 0, 'no worker, no progress');

done_testing();
