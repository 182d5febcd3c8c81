# A replay holds nobody up: it stays out of LLVM, which cannot be cancelled,
# and does not wait for a lock under a snapshot.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;

my $node = start_node('main', conf => 'query_booster.sample_rate = 1');

sub sql { return $node->safe_psql('postgres', join ";\n", @_); }

sub make_table
{
	return sql("CREATE TABLE $_[0] AS SELECT n * 7919 % 5000 AS a, n AS b
				FROM generate_series(1, 50000) n", "VACUUM ANALYZE $_[0]");
}

sub start_cycle
{
	my $caller = $node->background_psql('postgres');

	$caller->query_until(qr/called/, "\\echo called\nCALL query_booster.run();\n");
	return $caller;
}

sub finish_cycle
{
	my ($caller) = @_;

	$caller->query('SELECT');
	$caller->quit;
	return;
}

subtest 'no replay is compiled' => sub {
	plan skip_all => 'the server has no JIT compiler'
	  if sql('SELECT pg_jit_available()') ne 't';

	# This has every module that is compiled written to the data directory.
	make_table('compiled');
	my $modules = sub { scalar grep { /\.bc\z/ } slurp_dir($node->data_dir) };
	my $statement = 'SELECT sum(b) FROM compiled WHERE a = 7';

	sql('SET jit_above_cost = 100', 'SET parallel_setup_cost = 0',
		'SET min_parallel_table_scan_size = 0', ($statement) x 3);
	set_config($node, jit_dump_bitcode => 'on');
	like(run_cycle($node), qr/active: measured/, 'the statement is tuned');
	is($modules->(), 0, 'with no compilation, in parallel workers either');
	sql('SET jit_above_cost = 0', $statement);
	cmp_ok($modules->(), '>', 0, 'which would have shown');
	set_config($node, jit_dump_bitcode => 'off');
};

subtest 'but what live calls would compile counts' => sub {
	plan skip_all => 'the server has no JIT compiler'
	  if sql('SELECT pg_jit_available()') ne 't';

	# Statistics show how many rows there are, and so raise the second's cost.
	sql('CALL query_booster.remove_all()',
		'CREATE TABLE people AS
		 SELECT n AS id, n % 100 AS city, n % 100 AS zip, n % 100 AS area
		 FROM generate_series(1, 30000) n',
		'VACUUM ANALYZE people');
	set_config($node, 'query_booster.min_rows' => 10000000);
	my $join = 'SELECT count(*) FROM people p JOIN people q ON q.id = p.id + 100
		WHERE (p.city, p.zip, p.area) = (1, 1, 1)
		AND (q.city, q.zip, q.area) = (1, 1, 1)';
	my $cheap = 'SELECT sum(CASE WHEN id < 0 THEN
		(SELECT sum(city) FROM people WHERE id > p.id) ELSE id END)
		FROM people p WHERE (city, zip, area) = (1, 1, 1)';

	unlike(sql("EXPLAIN $cheap"), qr/^JIT:/m, 'a statement is not compiled');
	repeat($node, 3, $join);
	sql($cheap);
	like(run_cycle($node), qr/statistics .* active: .*shielded.* JIT/,
		'it is shielded from statistics');
	unlike(sql("EXPLAIN $cheap"), qr/^JIT:/m, 'and stays so');
	set_config($node, 'query_booster.min_rows' => 1000);
};

subtest 'a trial waits for a table without a snapshot' => sub {
	sql('CALL query_booster.remove_all()', 'CREATE TABLE other AS SELECT 1 AS n');
	make_table('waiting');
	repeat($node, 3, 'SELECT * FROM waiting, other WHERE a = 7');
	stop_at($node, 'trial');
	my $caller = start_cycle();
	my $pid = wait_for_stop_point($node, 'trial');

	my $holder = $node->background_psql('postgres');
	$holder->query_safe('BEGIN; LOCK TABLE other');
	resume($node);
	wait_until($node,
		"SELECT phase = 'measuring' AND wait_event_type = 'Extension'
				AND backend_xmin IS NULL
		 FROM query_booster.progress() JOIN pg_stat_activity USING (pid)
		 WHERE pid = $pid");
	$holder->query_safe('COMMIT');
	$holder->quit;
	finish_cycle($caller);
	like(sql("SELECT string_agg(reason, '; ') FROM query_booster.optimizations()"),
		qr/measured: 1 statement|another session held a lock/,
		'and gives no verdict without the statement');
};

subtest 'a locked table holds up no other' => sub {
	sql('CALL query_booster.remove_all()');
	make_table($_) for qw(locked free);
	set_config($node, 'query_booster.mode' => 'recommend');
	repeat($node, 3, 'SELECT * FROM locked WHERE a = 7');
	run_cycle($node);
	repeat($node, 3, 'SELECT * FROM free WHERE a = 7');

	my $holder = $node->background_psql('postgres');
	$holder->query_safe('BEGIN; LOCK TABLE locked');
	like(run_cycle($node), qr/WARNING: .*locked.* held a lock/, 'run() names it');
	$holder->query_safe('COMMIT');
	is( sql("SELECT string_agg(table_name::text, ' ' ORDER BY table_name::text)
			 FROM query_booster.recommendations()"),
		'free locked',
		'the other is advised, and it keeps its own advice');

	set_config($node, 'query_booster.mode' => 'auto');
	$holder->query_safe('BEGIN; LOCK TABLE locked');
	like(run_cycle($node), qr/free is active/, 'the other is tuned');
	$holder->quit;
	like(run_cycle($node), qr/locked is active/, 'and it is once it is released');
};

done_testing();
