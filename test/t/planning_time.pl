# Planning time counts, also where the plan stays the same.
use strict;
use warnings FATAL => 'all';

use QueryBooster qw(:all);
use Test::More;

my $node = start_node(
	'main',
	conf => 'query_booster.sample_rate = 1
			 max_locks_per_transaction = 1024');

sub sql { return $node->safe_psql('postgres', join ";\n", @_); }

sub history
{
	return sql("SELECT string_agg(state || ': ' || reason, E'\\n')
				FROM query_booster.history()
				WHERE table_name = '$_[0]'::regclass");
}

sub count_indexes
{
	return sql("SELECT count(*) FROM pg_class WHERE relname ~ '^qb_$_[0]'");
}

# Most partitions are small, so that planning is most of the work.  A btree on
# text comes with a second index, and both have predicates to read.  Four such
# pairs make planning several times as long, which is far more than is tolerated.
my $partitions = 100;
my @columns = qw(a b c d);
sql('CREATE TABLE events (day int, a text, b text, c text, d text) PARTITION BY LIST (day)',
	map({ "CREATE TABLE events_$_ PARTITION OF events FOR VALUES IN ($_)" }
		1 .. $partitions),
	'INSERT INTO events SELECT 1, v, v, v, v
	 FROM generate_series(1, 50000) n, LATERAL (SELECT n * 7919 % 20000) AS s (v)',
	"INSERT INTO events SELECT n, n, n, n, n FROM generate_series(2, $partitions) n",
	'VACUUM ANALYZE events');
my @lookups = map { "SELECT $_ FROM events WHERE day = 1 AND $_ > '7' ORDER BY $_ LIMIT 1" } @columns;
my $lookups = join ';', @lookups;
my $explain = join ';', map { "EXPLAIN $_" } @lookups;
my $unpruned = 'SELECT * FROM events WHERE day > 1 LIMIT 1';

subtest 'an index that slows a known statement is rejected' => sub {
	repeat($node, 5, "$lookups; $unpruned");
	run_cycle($node);
	like(history('events'), qr/banned: slower to plan/, 'the reason says so');
	cmp_ok(count_indexes('events'), '<', 2 * $partitions * @columns, 'it is gone');
};

subtest 'or taken away when such a statement appears' => sub {
	sql('CALL query_booster.remove_all()');
	repeat($node, 5, $lookups);
	run_cycle($node);
	unlike(sql($explain), qr/Seq Scan/, 'pruning makes it cheap to plan');

	sql($unpruned);
	run_cycle($node);
	unlike(sql($explain), qr/Seq Scan/, 'one call is not held against it');
	repeat($node, 4, $unpruned);
	run_cycle($node);
	like(history('events'), qr/banned: measured again: slower to plan/, 'more are');
};

subtest 'on an ordinary table it costs too little to matter' => sub {
	sql('CALL query_booster.remove_all()',
		'CREATE TABLE plain AS
		 SELECT n AS id, n * 7919 % 20000 AS a, n * 7907 % 20000 AS b
		 FROM generate_series(1, 50000) n',
		'ALTER TABLE plain ADD PRIMARY KEY (id)',
		'VACUUM ANALYZE plain');
	repeat($node, 3, 'SELECT * FROM plain WHERE a = 7; SELECT * FROM plain WHERE b = 7');
	repeat($node, 3000, 'SELECT * FROM plain WHERE id = 7');
	run_cycle($node);
	is(count_indexes('plain'), 2, 'both indexes stay');
	unlike(history('plain'), qr/plan/, 'with no shield');
};

done_testing();
