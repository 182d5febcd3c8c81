# kill -9 at each step of the lifecycle leaves nothing behind and bans nothing.
use strict;
use warnings FATAL => 'all';

use QueryBooster qw(:all);
use Test::More;

my $node = start_node('main', conf => 'restart_after_crash = on');

sub sql { return $node->safe_psql('postgres', shift); }

sub is_used { return sql('EXPLAIN SELECT * FROM t WHERE k = 1') =~ /qb_/; }

sub indexes
{
	return sql("SELECT count(*), count(*) FILTER (WHERE indisvalid)
				FROM pg_index WHERE indrelid = 't'::regclass");
}

sub train
{
	return repeat($node, 4, sub { "SELECT * FROM t WHERE k = $_[0]" });
}

# Kill the worker when the call has brought it to the stop point.
sub crash_at
{
	my ($point, $call, $meanwhile) = @_;
	my $caller = $node->background_psql('postgres', on_error_stop => 0);

	stop_at($node, $point);
	$caller->query_until(qr/go/, "\\echo go\nCALL query_booster.$call;\n");
	my $pid = wait_for_stop_point($node, $point);
	$meanwhile->() if $meanwhile;

	my $offset = -s $node->logfile;
	kill 'KILL', $pid;
	$node->wait_for_log(qr/ready to accept connections/, $offset);
	$caller->{run}->kill_kill;
	resume($node);
	return;
}

sql('CREATE TABLE t AS SELECT n AS id, n * 7919 % 10000 AS k
	 FROM generate_series(1, 30000) n; VACUUM ANALYZE t');

for my $point (
	qw(advised intent build_start build_locked build_uncommitted
	build_committed built trial judged published))
{
	my $published = $point eq 'published';

	train();
	crash_at($point, 'run()',
		sub {
			is(!!is_used(), $published, "$point: hidden until published");
			like(sql('SELECT reason FROM query_booster.optimizations()'),
				qr/^built, and hidden/, "$point: the journal is up to date")
			  if $point eq 'judged';
		});

	# Any job starts by clearing up.
	sql('CALL query_booster.reset()');
	is(indexes(), $published ? '1|1' : '0|0', "$point: nothing is left over");

	train();
	run_cycle($node);
	is(sql('SELECT state FROM query_booster.optimizations()') . indexes(),
		'active1|1', "$point: the index is there in the end");
	sql('CALL query_booster.remove_all()');
}

train();
run_cycle($node);
my $id = sql('SELECT id FROM query_booster.optimizations()');

for my $point (qw(drop_start drop_invalid drop_dead drop_locked))
{
	crash_at($point, "ban($id)");
	ok(!is_used(), "$point: it stays hidden");
	train();
	run_cycle($node);
	is(sql('SELECT state FROM query_booster.optimizations()') . indexes(),
		'banned0|0', "$point: the ban holds, and the drop is finished");
	sql("CALL query_booster.unban($id); CALL query_booster.apply($id)");
}

done_testing();
