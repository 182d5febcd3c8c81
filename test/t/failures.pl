# A statement that starts to fail after a change of ours is shielded by the
# next cycle.
use strict;
use warnings FATAL => 'all';

use QueryBooster qw(:all);
use Test::More;

my $node = start_node('main', conf => 'query_booster.sample_rate = 1');

sub sql { return $node->safe_psql('postgres', join ";\n", @_); }
sub works { return $node->psql('postgres', $_[0]) == 0; }

sub history
{
	return sql("SELECT string_agg(state || ': ' || reason, E'\\n')
				FROM query_booster.history()");
}

# By def_id, a cast sees only numbers.  By entity_id it sees everything.
sql("CREATE TABLE def AS SELECT n AS id, n <= 2 AS is_number
	 FROM generate_series(1, 100) n",
	"CREATE TABLE attr AS SELECT n % 800 AS entity_id, n / 800 + 1 AS def_id,
			CASE WHEN n < 1600 THEN '5' ELSE 'secret' END::varchar(9) AS value
	 FROM generate_series(0, 79999) n",
	'CREATE INDEX ON attr (def_id)',
	'VACUUM ANALYZE attr, def',
	"CREATE FUNCTION one() RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN 1; END'",
	"CREATE FUNCTION refuse() RETURNS int LANGUAGE plpgsql
	 AS 'BEGIN RAISE ''no''; END'");
set_config($node, 'query_booster.max_indexes_per_table' => 1);

my $lookup = 'SELECT * FROM attr WHERE entity_id = 7';
my $numbers = 'is_number AND value::int > 3 AND entity_id = 7';
my %ours = (
	'a new statement' =>
	  "SELECT count(*) FROM attr JOIN def ON id = def_id WHERE $numbers",
	'a write' => "BEGIN; INSERT INTO def SELECT count(*)
	  FROM attr JOIN def ON id = def_id WHERE $numbers; ROLLBACK",
	'one that cannot be replayed' =>
	  "SELECT one() FROM attr JOIN def ON id = def_id WHERE $numbers");
my %own = (
	'a bad cast' => 'SELECT value::int FROM attr WHERE entity_id = 7',
	'a bad new value' => 'UPDATE attr SET def_id = def_id / (entity_id - 7)
	  WHERE entity_id = 7',
	'an error from before' => 'SELECT refuse() FROM attr WHERE entity_id = 7');

ok(works("SET query_booster.mode = off; $ours{$_}"), "$_ works untuned")
  for sort keys %ours;
works($own{'an error from before'});
repeat($node, 3, $lookup);
run_cycle($node);

ok(!works($own{$_}), "$_ fails anyway") for sort keys %own;
run_cycle($node);
unlike(history(), qr/shielded|banned/, 'those change nothing');
unlike(run_cycle($node), qr/watching/, 'and are looked into only once');

ok(!works($ours{$_}), "$_ fails with the index") for sort keys %ours;
stop_at($node, 'blamed');
set_config($node, 'query_booster.naptime' => '1s');
wait_for_stop_point($node, 'blamed');
ok(!works($ours{$_}), "$_ fails until it is shielded") for sort keys %ours;
resume($node);
wait_until($node,
	'SELECT max(cardinality(shields)) = 3 FROM query_booster.optimizations()');
set_config($node, 'query_booster.naptime' => '1h');
ok(works($ours{$_}), "$_ works again, unasked") for sort keys %ours;
like(sql("EXPLAIN $lookup"), qr/qb_/, 'the index keeps its other work');
like(history(), qr/22P02, and its replay fails with it/, 'the reason has the proof');
like(history(), qr/22P02, and no replay could show/, 'or says that there is none');
unlike(history(), qr/secret/, 'and no value');

subtest 'and is not put at risk again' => sub {
	my $statement = $ours{'one that cannot be replayed'};

	set_config($node, 'query_booster.max_indexes_per_table' => 5);
	repeat($node, 20, $statement);
	run_cycle($node);
	like(history(), qr/would get an untested plan/, 'another index is tried');
	unlike(sql("EXPLAIN $statement"), qr/Scan.* qb_/, 'but kept from it');
};

subtest 'a write that is refused is not held against its index' => sub {
	sql('CALL query_booster.remove_all()',
		'CREATE TABLE account AS SELECT n * 7919 % 50000 AS id, 5 AS balance
		 FROM generate_series(1, 50000) n',
		'ALTER TABLE account ADD CHECK (balance >= 0), ALTER balance SET NOT NULL,
		 ENABLE ROW LEVEL SECURITY',
		'CREATE POLICY modest ON account USING (true) WITH CHECK (coalesce(balance, 0) < 100)',
		'CREATE ROLE teller',
		'GRANT ALL ON account TO teller',
		'VACUUM ANALYZE account');
	my $update = sub { "SET ROLE teller; UPDATE account SET balance = $_[0] + 0 WHERE id = 7" };

	repeat($node, 5, $update->(1));
	like(run_cycle($node), qr/account is active/, 'it has one');
	for my $balance (-1, 'NULL', 100)
	{
		ok(!works($update->($balance)), "a balance of $balance is refused");
		unlike(run_cycle($node), qr/new error/, 'which changes nothing');
	}
};

subtest 'unless a condition casts to a domain' => sub {
	sql('CALL query_booster.remove_all()',
		q{CREATE DOMAIN digits AS text CHECK (VALUE ~ '^[0-9]+$')});
	my $write = "BEGIN; INSERT INTO def SELECT count(*)
		FROM attr JOIN def ON id = def_id
		WHERE is_number AND value::digits > '3' AND entity_id = 7; ROLLBACK";

	repeat($node, 3, $lookup);
	run_cycle($node);
	sql($write =~ s/= 7/= -7/r);
	ok(!works($write), 'it fails with the index');
	like(run_cycle($node), qr/shielded.*23514/, 'it is shielded');
	ok(works($write), 'and works');
};

subtest 'a shield does not wait behind a drop' => sub {
	sql('CALL query_booster.remove_all()');
	repeat($node, 3, "$lookup; SELECT * FROM account WHERE id = 7");
	run_cycle($node);

	my $reader = $node->background_psql('postgres');
	sql('CREATE INDEX ON account (id) INCLUDE (balance)');
	$reader->query_safe('BEGIN; SELECT FROM account LIMIT 1');
	ok(!works($ours{'a new statement'}), 'a statement fails');
	set_config($node, 'query_booster.naptime' => '1s');
	wait_until($node,
		"SELECT count(*) > 0 FROM pg_stat_activity
		 WHERE query = 'waiting for other transactions'");
	ok(works($ours{'a new statement'}), 'and works by the time that a drop waits');

	ok(!works($ours{'a write'}), 'another fails during the wait');
	wait_until($node,
		'SELECT max(cardinality(shields)) = 2 FROM query_booster.optimizations()');
	ok(works($ours{'a write'}), 'which is given up for it');
	set_config($node, 'query_booster.naptime' => '1h');
	$reader->quit;
};

subtest 'a plan rule' => sub {
	sql('CALL query_booster.remove_all()');
	set_config($node, 'query_booster.min_rows' => 10000000);

	# A loop, misjudged, tests only the rows that join; other joins test all.
	sql("CREATE TABLE pairs AS SELECT 2 * n AS id, '1' AS value
		 FROM generate_series(1, 3000) n",
		'CREATE INDEX ON pairs (id)',
		'CREATE TABLE probes AS SELECT 4 * n AS id, n AS x, n AS y
		 FROM generate_series(1, 1500) n',
		'VACUUM ANALYZE pairs, probes');
	my $join = 'SELECT count(*) FROM probes p JOIN probes q ON q.x = p.x
		JOIN pairs ON pairs.id = p.id
		WHERE p.x = p.y AND p.x + 0 = p.y AND q.x = q.y AND q.x + 0 = q.y
		AND value::int > 0';

	repeat($node, 3, $join);
	run_cycle($node);
	like(sql("EXPLAIN $join"), qr/planned with/, 'it has one');
	sql("INSERT INTO pairs VALUES (1, 'secret')");
	ok(!works($join), 'under which a new row makes it fail');
	run_cycle($node);
	like(history(), qr/banned: new error/, 'the rule is banned');
	ok(works($join), 'and the statement works');
};

done_testing();
