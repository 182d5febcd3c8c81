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
set_config($node, 'query_booster.naptime' => '1s');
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
