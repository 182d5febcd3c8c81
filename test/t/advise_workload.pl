# Choosing the set for a whole workload, as mode "recommend" shows it.
use strict;
use warnings FATAL => 'all';

use QueryBooster qw(:all);
use Test::More;

# With this target ANALYZE reads every row, and leaves nothing to chance.
my $node = start_node(
	'main',
	conf => q{
random_page_cost = 1.1
default_statistics_target = 200
autovacuum = off
query_booster.mode = recommend
});

# A fresh table of 60,000 rows that is too busy to be reordered.
sub begin_scene
{
	$node->safe_psql(
		'postgres', q{
		CALL query_booster.remove_all();
		DROP TABLE IF EXISTS jobs;
		SELECT setseed(0.2);
		CREATE TABLE jobs WITH (fillfactor = 80) AS
		SELECT n AS id,
			   floor(random() * 3000)::int AS owner,
			   floor(random() * 3000)::int AS queue,
			   floor(random() * 100000)::int AS due,
			   floor(random() * 3000)::int AS tries,
			   floor(random() * 30)::int AS shift,
			   CASE WHEN random() < 0.02 THEN 'stuck' ELSE 'done' END AS state,
			   CASE WHEN n % 50 = 0 THEN 'secret' ELSE md5(n::text) END
				   ::varchar(32) AS token,
			   repeat(md5(n::text), 5) AS note
		FROM generate_series(1, 60000) AS n;
		ALTER TABLE jobs ADD PRIMARY KEY (id);
		VACUUM ANALYZE jobs;});
	repeat($node, 12, sub { "INSERT INTO jobs (id) VALUES (-$_[0])" });
	return;
}

# The definitions recommended under these settings, in order, on one line.
sub advice
{
	my ($settings) = @_;

	return $node->safe_psql(
		'postgres', ($settings // '') . q{;
		CALL query_booster.run();
		SELECT string_agg(substring(ddl FROM 'USING btree ([^;]*)'), ' | '
						  ORDER BY ddl)
		FROM query_booster.recommendations()});
}

sub verdict
{
	my ($fragment) = @_;

	return $node->safe_psql(
		'postgres', qq{
		SELECT verdict FROM query_booster.patterns()
		WHERE query LIKE '%$fragment%'});
}

# They read every column, or their timing would decide on a covering index.
sub lookups
{
	my ($column, $count) = @_;

	repeat($node, $count // 12,
		sub { "SELECT * FROM jobs WHERE $column = $_[0]" });
	return;
}

begin_scene();
lookups('owner', 2);
is(advice(), '', 'two calls are not hot');
like(verdict('owner ='), qr/not hot yet.*2 of min_calls/, 'and it says so');
lookups('owner', 1);
is(advice(), '(owner)', 'three calls are');
like(verdict('owner ='), qr/^recommended: btree \d+; reads 100%/, 'likewise');
is(advice('SET query_booster.min_rows = 100000'), '', 'min_rows is obeyed');

repeat($node, 12,
	sub { "SELECT note FROM jobs WHERE owner = $_[0] ORDER BY due LIMIT 1" });
is(advice(), '(owner, due)', 'one index serves two statements');
is( $node->safe_psql(
		'postgres',
		'SELECT cardinality(serves) FROM query_booster.recommendations()'),
	2,
	'and lists both');

lookups('queue');
is(advice(), '(owner, due) | (queue)', 'another key gets another index');
like(advice('SET query_booster.max_indexes_per_table = 1'),
	qr/^[^|]+$/, 'max_indexes_per_table is obeyed');
like(verdict('WHERE % = '), qr/exceed max_indexes_per_table/, 'with a reason');
is(advice(q{SET query_booster.storage_budget = '1300kB'}),
	'(owner) | (queue)',
	'a tight budget buys two small indexes, not one large');
is(advice(q{SET query_booster.storage_budget = '8kB'}), '', 'or none');
like(verdict('queue ='), qr/exceed storage_budget/, 'with a reason');

advice();
my $id = $node->safe_psql('postgres',
	q{SELECT id FROM query_booster.recommendations() WHERE ddl ~ 'queue'});
$node->safe_psql('postgres', "CALL query_booster.ban($id)");
unlike(advice(), qr/queue/, 'a ban covers near twins');
like(verdict('queue ='), qr/banned/, 'with a reason');
$node->safe_psql('postgres', "CALL query_booster.unban($id)");

begin_scene();
repeat($node, 12,
	sub { "SELECT sum(due) FROM jobs WHERE owner BETWEEN $_[0] AND 200" });
repeat($node, 12,
	sub { "SELECT sum(tries) FROM jobs WHERE owner BETWEEN $_[0] AND 200" });
is(advice(), '(owner) INCLUDE (due, tries)', 'near twins are merged');

begin_scene();
lookups('tries', 3);
is(advice(), '(tries)', 'a rare report alone gets an index');
$node->pgbench(
	'--no-vacuum --transactions 20000',
	0, [], [], 'many updates',
	{
		'001_bump' => "\\set id random(1, 60000)\n"
		  . "UPDATE jobs SET tries = tries + 1 WHERE id = :id;\n"
	});
is(advice(), '', 'but not at the price of many HOT updates');
like(verdict('WHERE tries'), qr/HOT updates.*cost writes/, 'with a reason');

my $by_state = 'SELECT note FROM jobs WHERE state = %s ORDER BY due LIMIT 9';
begin_scene();
repeat($node, 12, sprintf $by_state, q{'stuck'});
like(
	advice(),
	qr/^\(due\) .*WHERE (?!.*stuck).*hashtext\(state\) & 255\)/,
	'a common value that never varies makes a predicate');
repeat($node, 3, sprintf $by_state, q{'done'});
unlike(advice(), qr/hashtext|stuck|done|^$/, 'one that varies does not');

begin_scene();
repeat($node, 12,
	q{SELECT note FROM jobs WHERE token = 'secret' ORDER BY due LIMIT 9});
unlike(advice(), qr/hashtext|secret|^$/, 'nor one from a column with many values');

begin_scene();
repeat($node, 12, 'SELECT note FROM jobs WHERE shift = 3 AND owner = 5');
unlike(advice(), qr/hashint|shift = 3|^$/, 'nor one from a single call repeated');

begin_scene();
repeat($node, 12, sprintf $by_state, q{'stuck'});
$node->safe_psql('postgres', 'ALTER TABLE jobs ENABLE ROW LEVEL SECURITY');
unlike(advice(), qr/hashtext|stuck/, 'nor any under row-level security');

begin_scene();
repeat($node, 3, 'SELECT sum(length(note)) FROM jobs WHERE due > 5000');
repeat($node, 3, 'SELECT note FROM jobs WHERE id = 5');
repeat($node, 3, q{SELECT id FROM jobs WHERE note LIKE '%abc%'});
is(advice(), '', 'nothing for statements that no index would help');
like(verdict('due >'), qr/^not selective/, 'one keeps most rows');
like(verdict('id ='), qr/^already efficient/, 'one has its index');
like(verdict('LIKE'), qr/CREATE EXTENSION pg_trgm/, 'one lacks trigrams');

# The estimate cannot know of values that grow after it is made.
begin_scene();
lookups('owner');
stop_at($node, 'advised');
my $caller = $node->background_psql('postgres');
$caller->query_until(
	qr/started/, q{
	SET query_booster.mode = auto;
	SET query_booster.storage_budget = '700kB';
	\echo started
	CALL query_booster.run();
	});
wait_for_stop_point($node, 'advised');
$node->safe_psql('postgres', 'UPDATE jobs SET owner = id');
resume($node);
$caller->quit;
is( $node->safe_psql(
		'postgres', q{
		SELECT string_agg(state, ' '), bool_or(reason ~ 'storage_budget')
		FROM query_booster.history()
		WHERE state IN ('building', 'trial', 'active') OR reason ~ 'tried again'}),
	'building recommended|t',
	'an index that turns out too large for the budget is not kept');

done_testing();
