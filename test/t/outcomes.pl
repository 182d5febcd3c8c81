# A trial compares outcomes: a new error or other rows is a loss, and what SQL
# leaves open is not.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;

my $node = start_node('main', conf => 'query_booster.sample_rate = 1');

sub sql { return $node->safe_psql('postgres', join ";\n", @_); }

sub history
{
	return sql("SELECT string_agg(state || ': ' || reason, E'\\n')
				FROM query_booster.history()
				WHERE table_name = '$_[0]'::regclass");
}

# Add rows that our indexes on the table never hear of.
sub insert_unindexed
{
	my ($table, $rows) = @_;
	my $ours = "indrelid = '$table'::regclass AND indexrelid::regclass::text ~ '^qb_'";

	sql("UPDATE pg_index SET indisready = false WHERE $ours");
	sql('SET query_booster.mode = off', "INSERT INTO $table $rows");
	sql("UPDATE pg_index SET indisready = true WHERE $ours");
	return;
}

sub make_table
{
	return sql("CREATE TABLE $_[0] AS
				SELECT n * 7919 % 5000 AS a, n AS b, n / 7.0 AS c, repeat('x', 40) AS d
				FROM generate_series(1, 40000) n", "VACUUM ANALYZE $_[0]");
}

subtest 'a known statement that would fail is shielded' => sub {
	# By def_id, the cast sees only numbers.  By entity_id it sees everything.
	sql("CREATE TABLE def AS SELECT n AS id, n <= 2 AS is_number
		 FROM generate_series(1, 100) n",
		"CREATE TABLE attr AS SELECT n % 800 AS entity_id, n / 800 + 1 AS def_id,
				CASE WHEN n < 1600 THEN '5' ELSE 'secret' END::varchar(9) AS value
		 FROM generate_series(0, 79999) n",
		'CREATE INDEX ON attr (def_id)', 'VACUUM ANALYZE attr, def');
	my $cast = 'SELECT count(*) FROM attr JOIN def ON id = def_id
				WHERE is_number AND value::int > 3 AND entity_id = 7';
	my $lookup = 'SELECT * FROM attr WHERE entity_id = 7';
	my $offset = -s $node->logfile;

	sql($cast, ($lookup) x 3);
	my $notices = run_cycle($node);
	is(sql($cast), 2, 'it still works');
	like(sql("EXPLAIN $lookup"), qr/qb_/, 'the other gains');
	like(history('attr'), qr/shielded from 1, .* failed with SQLSTATE 22P02/,
		'the reason says why');
	unlike($notices . history('attr') . slurp_file($node->logfile, $offset),
		qr/secret/, 'without the value');
};

# Each reads a table of its own, and would miss the row (7, -1, -1).
my %losing = (
	plain => 'SELECT * FROM plain WHERE a = 7',
	counted => 'SELECT count(*) FROM counted WHERE a = 7',
	least_of => 'SELECT min(c) FROM least_of WHERE a = 7',
	first_few => 'SELECT d FROM first_few WHERE a = 7 ORDER BY c LIMIT 2',
	beside => 'SELECT sum(b::float8), array_agg(b), sum(b) FROM beside WHERE a = 7',
	nested => 'SELECT (SELECT sum(b) FROM (SELECT b FROM nested WHERE a = 7 OFFSET 0) s)',
	deleted => 'BEGIN; DELETE FROM deleted WHERE a = 7; ROLLBACK');

subtest 'an index that loses rows is banned' => sub {
	my $statement = join ' UNION ALL ', map { "SELECT count(*) FROM $_ WHERE a = -1" }
	  sort keys %losing;

	# One statement on all the tables makes one trial of them.
	make_table($_) for keys %losing;
	repeat($node, 3, join ';', $statement, values %losing);
	stop_at($node, 'trial');
	my $caller = $node->background_psql('postgres');
	$caller->query_until(qr/called/, "\\echo called\nCALL query_booster.run();\n");
	wait_for_stop_point($node, 'trial');
	insert_unindexed($_, 'VALUES (7, -1, -1)') for keys %losing;
	resume($node);
	$caller->query('SELECT');
	$caller->quit;

	like(history($_), qr/banned: another outcome: a statement returned \w+ rows/, $_)
	  for sort keys %losing;
	is(sql($losing{counted}), 9, 'and users get every row');
};

subtest 'also by the watch, and though a person asked for it' => sub {
	sql('CALL query_booster.remove_all()');
	make_table('watched');
	repeat($node, 3, 'SELECT * FROM watched WHERE a = 8');
	sql('SET query_booster.mode = recommend', 'CALL query_booster.run()');
	sql('CALL query_booster.apply('
		  . sql('SELECT id FROM query_booster.recommendations()') . ')');
	insert_unindexed('watched', 'VALUES (7, -1, -1)');
	my $statement = 'SELECT count(b) FROM watched WHERE a = 7';

	is(sql($statement), 8, 'a row is lost');
	run_cycle($node);
	like(history('watched'), qr/banned: measured again: another outcome/, 'it is banned');
	is(sql($statement), 9, 'the row is back');
};

subtest 'what SQL leaves open raises no alarm' => sub {
	sql('CALL query_booster.remove_all()',
		"CREATE TABLE loose AS
		 SELECT n * 7919 % 20000 AS a, n AS id, n % 3 AS tie,
				round(1, n % 4) AS scaled, 1.1::float8 ^ (n % 300) * (n % 5 - 2) AS f,
				(n % 2 - 0.5)::float8 * 0 AS zero,
				(ARRAY['1 day', '24 hours'])[n % 2 + 1]::interval AS span,
				(ARRAY['x', 'x '])[n % 2 + 1]::bpchar AS padded
		 FROM generate_series(1, 20000) n",
		'VACUUM ANALYZE loose');

	# An index returns these rows in another order than the table does.
	my $rows = 'FROM loose WHERE a BETWEEN 100 AND 130';
	my @inner = (
		"SELECT id AS v $rows LIMIT 3",
		"SELECT id AS v $rows OFFSET 20",
		"SELECT id AS v $rows ORDER BY tie LIMIT 3",
		"SELECT scaled AS v $rows ORDER BY scaled LIMIT 3",
		"SELECT sum(f) AS v $rows",
		"SELECT avg(f::real) AS v $rows",
		"SELECT array_agg(id) AS v $rows",
		"SELECT array_agg(id ORDER BY tie) AS v $rows",
		"SELECT array_agg(scaled ORDER BY scaled) AS v $rows",
		"SELECT string_agg(id::text, ',') AS v $rows",
		"SELECT json_agg(id)::text AS v $rows",
		"SELECT jsonb_object_agg(tie, id) AS v $rows",
		"SELECT ARRAY(SELECT id $rows) AS v",
		"SELECT (SELECT id $rows LIMIT 1) AS v",
		"SELECT id * row_number() OVER () AS v $rows",
		"SELECT lag(id) OVER (ORDER BY tie) - id AS v $rows",
		"SELECT DISTINCT ON (tie) id AS v $rows",
		"SELECT DISTINCT scaled AS v $rows",
		"SELECT scaled AS v $rows GROUP BY scaled",
		"SELECT scaled::text AS v $rows GROUP BY scaled",
		"SELECT scaled AS v $rows UNION SELECT 2",
		"SELECT max(scaled) AS v $rows",
		"SELECT sum(DISTINCT scaled) AS v $rows",
		"SELECT min(zero) AS v $rows",
		"SELECT DISTINCT span AS v $rows",
		"SELECT DISTINCT padded AS v $rows",
		"SELECT id + random() AS v $rows",
		"SELECT id AS v $rows AND random() < 0.5",
		"SELECT clock_timestamp() AS v $rows",
		"SELECT now() + id * span AS v $rows",
		"SELECT id AS v $rows ORDER BY tie");
	my @wrappers = (
		'SELECT v::text FROM (%s) s',
		'SELECT * FROM (%s) s WHERE hashtext(v::text) > 0',
		'SELECT count(*) FROM (%s) s GROUP BY hashtext(v::text) & 3',
		'WITH s AS MATERIALIZED (%s) SELECT max(v::text) FROM s',
		'SELECT n FROM generate_series(0, 7) n
		 WHERE n IN (SELECT hashtext(v::text) & 7 FROM (%s) s)',
		'SELECT v::text FROM (%s) s ORDER BY 1 FETCH FIRST 2 ROWS WITH TIES');

	srand(1);
	my @statements = map { ($_, sprintf $wrappers[ rand @wrappers ], $_) } @inner;
	my $script = join ";\nSELECT '--';\n", @statements;
	my $settings = 'SET enable_bitmapscan = off; SET random_page_cost = 1.1';
	my @untuned = split /--/, sql($settings, $script);

	# The rows keep changing, but not under any one snapshot.
	my $writer = $node->background_psql('postgres');
	$writer->query_until(
		qr/started/, q{SET query_booster.mode = off;
		\echo started
		DO $$ BEGIN
		  WHILE to_regclass('enough') IS NULL LOOP
			UPDATE loose SET id = id + 1 WHERE a = 110;
			COMMIT;
			PERFORM pg_sleep(0.03);
			COMMIT;
		  END LOOP;
		END $$;
		});
	sql($settings, ("SELECT * $rows") x 30);
	run_cycle($node);
	sql('CREATE TABLE enough ()');
	$writer->query_safe('SELECT');
	$writer->quit;

	like(history('loose'), qr/active: measured/, 'an index is published');
	unlike(history('loose'), qr/outcome|a statement returned/, 'and none is blamed');
	my @tuned = split /--/, sql($settings, $script);
	cmp_ok(scalar(grep { $tuned[$_] ne $untuned[$_] } 0 .. $#statements),
		'>', @statements / 2, 'though most statements print something else');
};

done_testing();
