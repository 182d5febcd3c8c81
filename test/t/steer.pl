# What the planner sees: hiding, shields and plan rules, from hand-written marks.
use strict;
use warnings FATAL => 'all';

use QueryBooster qw(:all);
use Test::More;

my $node = start_node('main', init => [ allows_streaming => 1 ]);

# Marks store these hashes, so they hold for every version.
my $lookup = 'SELECT * FROM t WHERE a = 1';
my $lookup_shape = 'd0cbacfa43d9d1a1';
my $nested = 'SELECT * FROM t WHERE a = inner_plan_uses_index()';
my $nested_shape = 'c19ac5dd7a3c5f96';
my $sublink = 'SELECT (SELECT max(b) FROM t WHERE a = 1)';
my $sublink_shape = '2baa66648939e879';
my $other = 'SELECT b FROM t WHERE a = 1';
my $name_hash = '70936a2bd088e9a';    # of "public.t"

sub sql
{
	my @statements = @_;

	return $node->safe_psql('postgres', join ";\n", @statements);
}

sub plan_of
{
	my ($query, @setup) = @_;

	return sql(@setup, "EXPLAIN (COSTS OFF) $query");
}

# Like the worker, invalidate the table when a mark or the ledger changes.
sub comment
{
	my ($object, $text) = @_;

	return sql("COMMENT ON $object IS 'query_booster v1 $text'",
		'GRANT SELECT ON t TO PUBLIC');
}

sub mark_index
{
	my ($state, $extra) = @_;

	return comment('INDEX qb_a', "$state btree id=7" . ($extra // ''));
}

sub set_rule
{
	my ($shape, $settings) = @_;

	return comment('SCHEMA query_booster',
			"ledger origin=0\nactive plan id=9 serves=$shape name=$name_hash"
		  . " definition=$settings");
}

sql(<<'SQL');
CREATE TABLE t AS SELECT n % 1000 AS a, n % 1000 AS b
  FROM generate_series(1, 20000) n;
CREATE INDEX qb_a ON t (a);
CREATE STATISTICS qb_ab ON a, b FROM t;
ANALYZE t;

-- Runs while its caller is being planned.
CREATE FUNCTION inner_plan_uses_index() RETURNS int IMMUTABLE
LANGUAGE plpgsql AS $$
BEGIN
  RETURN (explain_json('SELECT b FROM t WHERE a = 1') LIKE '%qb_a%')::int;
END $$;
CREATE FUNCTION explain_json(query text, OUT plan text) LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO plan;
END $$;
SQL

like(plan_of($lookup), qr/qb_a/, 'a name alone does not hide an index');

mark_index('trial');
unlike(plan_of($lookup), qr/qb_a/, 'an index on trial is hidden');
unlike(plan_of($lookup, 'SET query_booster.mode = off'),
	qr/qb_a/, 'whatever the mode');
for my $rebuild ('REINDEX TABLE t', 'REINDEX INDEX CONCURRENTLY qb_a',
	'VACUUM FULL t')
{
	unlike(plan_of($lookup, $rebuild), qr/qb_a/, "and after $rebuild");
}

my $session = $node->background_psql('postgres');
$session->query_safe("PREPARE cached AS $lookup");
unlike($session->query_safe('EXPLAIN EXECUTE cached'),
	qr/qb_a/, 'a cached plan lacks it');
mark_index('active');
like($session->query_safe('EXPLAIN EXECUTE cached'),
	qr/qb_a/, 'until it is published');
mark_index('banned');
unlike($session->query_safe('EXPLAIN EXECUTE cached'),
	qr/qb_a/, 'and again once it is withdrawn');
$session->quit;

my $correlated = 'EXPLAIN SELECT * FROM t WHERE a = 1 AND b = 1';
comment('STATISTICS qb_ab', 'trial statistics id=8');
like(sql($correlated), qr/rows=1 /, 'statistics on trial are hidden');
comment('STATISTICS qb_ab', 'active statistics id=8');
like(sql($correlated), qr/rows=20 /, 'active ones are used');

mark_index('active', " shields=$lookup_shape,$nested_shape");
is( plan_of('select *  from T where a = 77;'),
	"Seq Scan on t\n  Filter: (a = 77)\n"
	  . 'Query Booster: shielded from optimization 7',
	'a shield hides the index from its shape, and EXPLAIN says so');
like(plan_of($other), qr/\A(?!.*Booster).*qb_a/s, 'but from no other');
unlike(plan_of('EXECUTE p(5)', 'PREPARE p AS SELECT * FROM t WHERE a = $1'),
	qr/qb_a/, 'a prepared statement has the same shape');
like(
	plan_of($nested),
	qr/\ASeq Scan on t\s+Filter: \(a = 1\)/,
	'a statement planned inside a shielded one is not shielded');

my ($status, $json, $notice) =
  $node->psql('postgres', "SELECT json_array_length(explain_json('$lookup')::json)");
is($json, 1, 'a structured plan keeps its form');
like($notice, qr/shielded from optimization 7/, 'and comes with a notice');

$node->backup('backup');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'backup', has_streaming => 1);
$standby->start;
my $reader = $standby->background_psql('postgres');
unlike($reader->query_safe("EXPLAIN $lookup"),
	qr/qb_a/, 'a standby has the shield');
like($reader->query_safe("EXPLAIN $other"), qr/qb_a/, 'and the index');
mark_index('trial');
$node->wait_for_catchup($standby);
unlike($reader->query_safe("EXPLAIN $other"),
	qr/qb_a/, 'until that is hidden');
$reader->quit;
$standby->stop;

mark_index('active');
my $no_index = 'enable_indexscan=off,enable_bitmapscan=off';
set_rule($lookup_shape, $no_index);
is( plan_of($lookup),
	"Seq Scan on t\n  Filter: (a = 1)\nQuery Booster: planned with "
	  . 'enable_indexscan=off, enable_bitmapscan=off by optimization 9',
	'a plan rule applies to its shape, and EXPLAIN says so');
like(plan_of($other, $lookup), qr/qb_a/, 'but not to the next statement');
like(plan_of($lookup, 'SET enable_bitmapscan = on'),
	qr/Bitmap/, 'what the session set stands');

set_rule($nested_shape, $no_index);
like(
	plan_of($nested),
	qr/\ASeq Scan on t\s+Filter: \(a = 1\)/,
	'nor does it apply to a statement planned inside its own');
(undef, my $after_error) = $node->psql(
	'postgres',
	"BEGIN; DROP FUNCTION explain_json; $nested; ROLLBACK; SHOW enable_indexscan",
	on_error_stop => 0);
is($after_error, 'on', 'an error in planning leaves no setting behind');

# The server saves a setting's value, which is the rule's, to restore it later.
for my $case (
	[ 'a SET clause and an error', 'SET enable_indexscan = on', 'RAISE division_by_zero' ],
	[ 'a SET clause', 'SET enable_indexscan = on', 'NULL' ],
	[ 'a local setting', '', q{PERFORM set_config('enable_indexscan', 'on', true)} ],
	[ 'a setting that is rolled back', '', q{PERFORM set_config('enable_indexscan', 'on', false)} ])
{
	my ($name, $clause, $body) = @$case;

	(undef, $after_error) = $node->psql(
		'postgres', "BEGIN;
		CREATE OR REPLACE FUNCTION inner_plan_uses_index() RETURNS int IMMUTABLE
		LANGUAGE plpgsql $clause AS \$\$BEGIN $body; RETURN -1; END\$\$;
		$nested; ROLLBACK;
		SELECT setting, source FROM pg_settings WHERE name = 'enable_indexscan'",
		on_error_stop => 0);
	is($after_error, 'on|default', "nor does a function with $name");
}

set_rule($sublink_shape, $no_index);
like(plan_of($sublink), qr/Seq Scan/, 'its table may be in a subquery');

set_rule($lookup_shape,
		'work_mem=1GB,row_security=off,join_collapse_limit=999,jit=maybe,'
	  . 'nonsense,=,enable_sort=off,enable_sort=on');
like(
	plan_of($lookup),
	qr/planned with enable_sort=off by/,
	'only allowed settings and values are taken from a rule');

my @calls = (
	'PREPARE p AS SELECT * FROM t WHERE a = $1',
	('EXECUTE p(-1)') x 10,
	'SELECT generic_plans > 0 FROM pg_prepared_statements');
sql('TRUNCATE t', 'ANALYZE t');
is(sql(@calls), 't', 'a statement comes to use its generic plan');
set_rule($lookup_shape, 'plan_cache_mode=force_custom_plan');
is(sql(@calls), 'f', 'unless a rule asks for custom plans');
is(sql('SET plan_cache_mode = auto', @calls),
	't', 'and the session has not chosen');

# BRIN's cost estimator calls the statistics hook with its argument unset.
sql(<<'SQL');
CREATE TABLE ranges AS SELECT n, jsonb_build_object('k', n) AS doc,
  '2024-01-01'::timestamp + n * interval '1 min' AS at FROM generate_series(1, 20000) n;
CREATE INDEX ON ranges USING brin ((at::date));
CREATE INDEX ON ranges USING brin (((doc ->> 'k')::int));
CREATE INDEX ON ranges USING brin ((n + 1)) WHERE COALESCE(octet_length(doc ->> 'k'), 0) <= 256;
CREATE INDEX ranges_n ON ranges ((n + 2));
ANALYZE ranges;
SQL
is( sql(map { "SELECT count(*) FROM ranges WHERE $_" } q{at::date = '2024-01-03'},
		q{(doc ->> 'k')::int < 100},
		q{n + 1 < 9 AND COALESCE(octet_length(doc ->> 'k'), 0) <= 256}),
	"1440\n99\n7",
	'a BRIN index on an expression can be costed');

# These ask about a table without going through the planner's hook.
sql(q{COMMENT ON INDEX ranges_n IS 'query_booster v1 trial expression id=11'},
	'ALTER INDEX ranges_n RENAME TO qb_n');
is( sql('CLUSTER ranges USING qb_n',
		'CREATE FUNCTION build() RETURNS int LANGUAGE sql AS $$CREATE INDEX ON ranges (n); SELECT 3$$',
		q{CREATE FUNCTION build_early() RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN build(); END'},
		'SELECT build_early()'),
	3,
	'CLUSTER takes a hidden index, and an index can be built during planning');

done_testing();
