# Slow statements that need a better plan rather than an index.
use strict;
use warnings FATAL => 'all';

use QueryBooster qw(:all);
use Test::More;

my $node = start_node('main', conf => 'query_booster.min_rows = 10000000');

sub sql { return $node->safe_psql('postgres', shift); }

sub active
{
	return sql("SELECT string_agg(kind, ',') FROM query_booster.optimizations()
				WHERE state = 'active' AND before_ms > 5 * after_ms");
}

subtest 'correlated filters get statistics' => sub {
	# Each filter keeps 1% of the rows, and so do all three together.
	sql('CREATE TABLE people AS
		 SELECT n AS id, n % 100 AS city, n % 100 AS zip, n % 100 AS area
		 FROM generate_series(1, 30000) n;
		 CREATE TABLE visits AS SELECT n * 7 % 30000 AS person
		 FROM generate_series(1, 6000) n;
		 VACUUM ANALYZE people, visits');
	my $join = sub {
		"SELECT count(*) FROM people p JOIN people q ON q.id = p.id + 100
		 WHERE (p.city, p.zip, p.area) = ($_[0], $_[0], $_[0])
		 AND (q.city, q.zip, q.area) = ($_[0], $_[0], $_[0])";
	};
	like(sql('EXPLAIN ' . $join->(1)), qr/Nested Loop/, 'the plan is a loop');

	my $rows = repeat($node, 3, $join);
	run_cycle($node);
	is(active(), 'statistics', 'statistics make it five times as fast');
	unlike(sql('EXPLAIN ' . $join->(50)), qr/Nested Loop/, 'for any constant');
	is(repeat($node, 3, $join), $rows, 'same rows');
	sql('CALL query_booster.remove_all()');
	is(sql('SELECT count(*) FROM pg_statistic_ext'), 0, 'they can be removed');
};

subtest 'a misjudged loop gets plan settings' => sub {
	# No statistics describe a comparison of two columns.
	my $join = 'SELECT count(*) FROM people p JOIN people q ON q.id = p.id + 1
		 WHERE p.city = p.zip AND p.zip + 0 = p.area AND p.id < 200
		 AND q.city = q.zip AND q.zip + 0 = q.area AND q.id < 200';

	repeat($node, 3, $join);
	run_cycle($node);
	is(active(), 'plan', 'settings make it five times as fast');
	unlike(sql("EXPLAIN $join"), qr/Nested Loop/, 'sessions get them');
	unlike(run_cycle($node), qr/trying plans|checking/, 'the search is over');

	my $id = sql(
		"SELECT id FROM query_booster.optimizations() WHERE kind = 'plan'");
	sql("CALL query_booster.revert($id)");
	like(sql("EXPLAIN $join"), qr/Nested Loop/, 'they can be reverted');
	sql("CALL query_booster.apply($id)");
	unlike(sql("EXPLAIN $join"), qr/Nested Loop/, 'and applied again');
	sql('CALL query_booster.remove_all()');
};

subtest 'a bad generic plan gives way to custom ones' => sub {
	# The first calls make the generic plan, a sequential scan, look cheap.
	sql('CREATE TABLE jobs AS
		 SELECT n AS id, CASE WHEN n % 50000 = 0 THEN 1 ELSE 0 END AS state
		 FROM generate_series(1, 1000000) n;
		 CREATE INDEX ON jobs (state) WHERE state <> 0; VACUUM ANALYZE jobs');
	my $prepare =
	  'PREPARE q (int) AS SELECT max(id) FROM jobs WHERE state = $1;'
	  . 'EXECUTE q (0);' x 6;
	like(sql("$prepare EXPLAIN EXECUTE q (1)"), qr/Seq Scan/, 'it is generic');

	sql($prepare . 'EXECUTE q (1);' x 30);
	run_cycle($node);
	unlike(sql("$prepare EXPLAIN EXECUTE q (1)"), qr/Seq Scan/, 'now custom');
	sql('CALL query_booster.remove_all()');
};

subtest 'a short statement is spared JIT compilation' => sub {
	plan skip_all => 'the server has no JIT compiler'
	  if sql('SELECT pg_jit_available()') ne 't';

	# A branch that is never taken makes it look expensive.
	my $statement = 'SELECT sum(CASE WHEN person < 0 THEN
		 (SELECT sum(city) FROM people WHERE id > person) ELSE person END)
		 FROM visits';
	like(sql("EXPLAIN $statement"), qr/JIT/, 'it is compiled');

	repeat($node, 3, $statement);
	run_cycle($node);
	is(active(), 'plan', 'jit=off makes it five times as fast');
	unlike(sql("EXPLAIN $statement"), qr/^JIT:/m, 'it no longer is');
	like(sql("EXPLAIN $statement WHERE person > 0"),
		qr/^JIT:/m, 'other statements still are');
};

done_testing();
