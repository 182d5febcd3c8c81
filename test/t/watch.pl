# No known statement gets slower: shields, the watch, and live judging.
use strict;
use warnings FATAL => 'all';

use QueryBooster qw(:all);
use Test::More;

my $node = start_node('main', conf => 'query_booster.sample_rate = 1');

sub sql { return $node->safe_psql('postgres', shift); }

sub buffers
{
	my ($hit, $read) =
	  sql("EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) $_[0]") =~
	  /"Shared Hit Blocks": (\d+),\s*"Shared Read Blocks": (\d+)/;

	return $hit + $read;
}

sub history
{
	return sql("SELECT string_agg(state || ': ' || reason, E'\\n')
				FROM query_booster.history()
				WHERE table_name = '$_[0]'::regclass");
}

# An index on "opened" lures the second statement into walking the whole table
# for account 7, whose rows are all old.  Account 8 has rows everywhere.
sub make_trap
{
	my ($name) = @_;

	sql("CREATE TABLE $name AS
		 SELECT n AS opened, repeat('x', 60) AS subject,
				CASE WHEN n <= 3000 AND n % 3 = 0 THEN 7
					 WHEN n % 50 = 0 THEN 8 ELSE 100 + n % 2000 END AS account
		 FROM generate_series(1, 100000) n;
		 CREATE INDEX ON $name (account); VACUUM ANALYZE $name");
	return (
		"SELECT * FROM $name ORDER BY opened DESC LIMIT 20",
		sub {
			"SELECT * FROM $name WHERE account = $_[0]
			 ORDER BY opened DESC LIMIT 5";
		});
}

# With room for one index, only a shield can spare the second statement.
set_config($node, 'query_booster.max_indexes_per_table' => 1);

subtest 'a statement that would lose is shielded' => sub {
	my ($newest, $of_account) = make_trap('known');
	my $untuned = buffers($of_account->(7));

	repeat($node, 4, "$newest; " . $of_account->(7));
	run_cycle($node);
	cmp_ok(buffers($newest), '<', 20, 'the first gains');
	cmp_ok(buffers($of_account->(7)), '<=', $untuned, 'the second holds');
	like(history('known'), qr/shielded from 1/, 'the reason says so');
};

subtest 'so is one that first appears after publication' => sub {
	my ($newest, $of_account) = make_trap('later');

	repeat($node, 4, $newest);
	run_cycle($node);
	cmp_ok(buffers($of_account->(7)), '>', 1000, 'the trap is there');
	sql($of_account->(7));
	run_cycle($node);
	cmp_ok(buffers($of_account->(7)), '<', 100, 'one call is enough');
	cmp_ok(buffers($newest), '<', 20, 'the first keeps its gain');
};

subtest 'and one whose new constants behave differently' => sub {
	my ($newest, $of_account) = make_trap('skewed');

	repeat($node, 4, "$newest; " . $of_account->(8));
	run_cycle($node);
	unlike(history('skewed'), qr/shielded/, 'there is no cause at first');
	repeat($node, 20, $of_account->(8));
	sql($of_account->(7));
	run_cycle($node);
	cmp_ok(buffers($of_account->(7)), '<', 100, 'the rare constant is spared');
};

sub define_noisy
{
	return sql("CREATE OR REPLACE FUNCTION noisy() RETURNS int LANGUAGE plpgsql
				AS 'BEGIN $_[0] RETURN 1; END'");
}

subtest 'what cannot be replayed is judged on live executions' => sub {
	my ($newest, $of_account) = make_trap('live');
	my @statements = map { s/\*/*, noisy()/r } $newest, $of_account->(7);

	define_noisy('');
	repeat($node, 4, join ';', @statements);

	# One call is held up, so that the mean time will not show the loss.
	define_noisy('PERFORM pg_sleep(0.05);');
	sql($statements[1]);
	define_noisy('');
	run_cycle($node);
	like(history('live'), qr/active: .*cannot be replayed/, 'it is published');
	cmp_ok(buffers($statements[1]), '>', 1000, 'and one statement loses');

	repeat($node, 10, join ';', @statements);
	run_cycle($node);
	like(history('live'), qr/measured: live executions/, 'the gain is seen');
	cmp_ok(buffers($statements[1]), '<', 100, 'the loser is shielded');
	cmp_ok(buffers($statements[0]), '<', 20, 'the winner is not');
};

subtest 'a bloated index is rebuilt' => sub {
	my $statement = 'SELECT count(*) FROM queue WHERE k BETWEEN 100 AND 400';

	sql('CREATE TABLE queue AS SELECT n * 7919 % 30000 AS k, repeat(\'x\', 200) AS pad
		 FROM generate_series(1, 30000) n; VACUUM ANALYZE queue');
	for my $calls (4, 60)
	{
		repeat($node, $calls, $statement);
		run_cycle($node);
	}
	my $fresh = buffers($statement);

	# One entry in a hundred stays, so that no page of the index is freed.
	sql('INSERT INTO queue SELECT 100 + n % 300, NULL
		 FROM generate_series(1, 400000) n;
		 DELETE FROM queue WHERE pad IS NULL AND (ctid::text::point)[0]::int % 3 + (ctid::text::point)[1] > 1;
		 VACUUM ANALYZE queue');
	my $bloated = buffers($statement);
	cmp_ok($bloated, '>', 10 * $fresh, 'it reads far more');

	repeat($node, 20, $statement);
	run_cycle($node);
	like(history('queue'), qr/rebuilt, since it was bloated/, 'it is rebuilt');
	cmp_ok(buffers($statement), '<', $bloated / 5, 'which helps');
};

subtest 'a slow spell alone changes nothing' => sub {
	my $statement = 'SELECT * FROM calm WHERE k = 5';

	sql('CREATE TABLE calm AS SELECT n AS id, n * 7919 % 10000 AS k
		 FROM generate_series(1, 30000) n; VACUUM ANALYZE calm');
	repeat($node, 4, "$statement FOR UPDATE");
	run_cycle($node);
	my $history = history('calm');

	my $holder = $node->background_psql('postgres');
	$holder->query_safe("BEGIN; $statement FOR UPDATE");
	$node->psql('postgres',
		"SET statement_timeout = '300ms'; $statement FOR UPDATE");
	$holder->quit;
	like(run_cycle($node), qr/watching \(public.calm\)/, 'it is checked');
	is(history('calm'), $history, 'and left alone');
};

done_testing();
