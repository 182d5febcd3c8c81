# What is recorded about the tables that a statement reads and writes.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;
use Workload qw(:all);

my $node = start_node('main', conf => 'query_booster.sample_rate = 1');

sub run { return $node->safe_psql('postgres', shift); }

# Run a query that has a unique alias, and return its statement.
sub captured
{
	my ($sql) = @_;
	my ($alias) = $sql =~ /\b(q_\w+)/;

	run($sql);
	return statement($node, qr/\b$alias\b/);
}

sub rows_of
{
	my ($statement, $table, @fields) = @_;
	my ($pattern) =
	  grep { $_->{table}[1] eq $table } @{ $statement->{patterns} };

	return join ' ', map { $pattern->{"rows_$_"} } @fields;
}

run(<<'SQL');
CREATE TABLE t AS
SELECT i AS id, i % 10 AS a, i % 100 AS b, 'v' || i AS s, ARRAY[i] AS tags
FROM generate_series(1, 10000) i;
CREATE UNIQUE INDEX ON t (id);
CREATE TABLE small AS SELECT i AS id, i AS x FROM generate_series(1, 5) i;
CREATE TABLE parts (k int, v int) PARTITION BY RANGE (k);
CREATE TABLE parts_1 PARTITION OF parts FOR VALUES FROM (0) TO (1000);
CREATE TABLE parts_2 (v int, k int);
ALTER TABLE parts ATTACH PARTITION parts_2 FOR VALUES FROM (1000) TO (2000);
INSERT INTO parts SELECT i, i % 10 FROM generate_series(0, 1999) i;
CREATE VIEW tv AS SELECT * FROM t WHERE a = 1;
VACUUM ANALYZE;
SQL

my $s = captured('SELECT count(*) q_seq FROM t WHERE a = 1 AND b < 50');
is(filters($s), 't(a:point,b:range)', 'sequential scan: filters');
is(rows_of($s, 't', qw(scanned kept)), '10000 500', 'sequential scan: rows');
is( $s->{patterns}[0]{pages_read},
	run("SELECT relpages FROM pg_class WHERE relname = 't'"),
	'sequential scan: pages');

$s = captured(
	"SELECT 1 q_kinds FROM t WHERE s LIKE '%x%' AND tags @> '{1}' AND abs(a) IN (1, 2) AND b <> 3"
);
is( filters($s),
	't(a:point:wrapped,b:other,s:text search,tags:containment)',
	'kinds of filter');

for my $scan (qw(indexscan bitmapscan))
{
	$s = captured(
		"SET enable_indexscan = off; SET enable_bitmapscan = off; SET enable_$scan = on;
		 SELECT s q_$scan FROM t WHERE id <= 100 AND a = 1");
	is(filters($s), 't(id:range,a:point)', "$scan: filters");
	is(rows_of($s, 't', qw(scanned kept)), '100 10', "$scan: rows");
}
is(filters(captured('SELECT id q_only FROM t WHERE id = 5')),
	't(id:point)', 'index-only scan');

$s = captured(
	'SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0;
	 SET parallel_leader_participation = off; SELECT count(*) q_parallel FROM t WHERE b = 1');
is(rows_of($s, 't', qw(scanned kept)), '10000 100', "parallel workers' rows");
is($s->{calls}, 1, 'parallel workers record nothing themselves');

for my $join (qw(hashjoin mergejoin nestloop))
{
	$s = captured(
		"SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_nestloop = off;
		 SET enable_$join = on;
		 SELECT count(*) q_$join FROM t JOIN small ON t.b = small.id WHERE x = 2");
	is(filters($s), 'small(id:join,x:point) t(b:join)', "$join: filters");
	is(rows_of($s, 't', 'joined'), 100, "$join: rows that survive");
}

$s = captured(
	'SELECT (SELECT count(*) FROM t WHERE b = small.x) q_subplan FROM small');
is(filters($s), 'small() t(b:join)', 'subplan: filters');
is(rows_of($s, 't', qw(scanned kept)), '50000 500', 'subplan: all loops');
is( filters(
		captured('SELECT 1 q_init FROM t WHERE b = (SELECT max(x) FROM small)')),
	'small() t(b:point)',
	'the result of an InitPlan is a constant');

is( rows_of(
		captured('SELECT s q_top FROM t WHERE a = 1 ORDER BY s LIMIT 7'),
		't', qw(sorted returned)),
	'1000 7',
	'sort under a LIMIT');
is( rows_of(captured('SELECT max(b) q_max FROM t'), 't', qw(sorted returned)),
	'10000 1', 'max');

$s = captured('SELECT count(*) q_parts FROM parts WHERE v = 3');
is(filters($s), 'parts(v:point)', 'partitions roll up, by column name');
is(rows_of($s, 'parts', qw(scanned kept)), '2000 200', 'and are summed');
is($s->{patterns}[0]{calls}, 1, 'as one call');
is( captured('SELECT 1 q_pruned FROM parts WHERE k = 3')
	  ->{patterns}[0]{table_rows},
	2000,
	'pruned partitions count towards the size');
is( filters(
		captured(
			'ALTER TABLE parts DETACH PARTITION parts_1; SELECT count(*) FROM parts_1;
			 ALTER TABLE parts ATTACH PARTITION parts_1 DEFAULT; SELECT count(*) FROM parts_1;
			 ALTER TABLE parts DETACH PARTITION parts_1; SELECT 1 q_detached FROM parts_1')
	),
	'parts_1()',
	'a detached partition is its own table again');

is( filters(
		captured(
			'WITH c AS MATERIALIZED (SELECT * FROM tv WHERE b = 1) SELECT 1 q_cte FROM c')),
	't(a:point,b:point)',
	'a view in a CTE');

my $rows = $node->basedir . '/rows';
append_to_file($rows, "1\n2\n3\n");
$s = captured(
	"CREATE EXTENSION file_fdw; CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
	 CREATE FOREIGN TABLE f (a int) SERVER files OPTIONS (filename '$rows');
	 SELECT 1 q_foreign FROM f WHERE a = 2");
is(filters($s), 'f(a:point)', 'foreign scan: filters applied here');
is(rows_of($s, 'f', qw(scanned kept)), '3 1', 'foreign scan: rows');

sub writes
{
	my ($sql) = @_;

	return join '; ', map {
		"$_->{table}[1] $_->{rows_inserted}/$_->{rows_updated}/$_->{rows_deleted} @{$_->{updated_columns}}"
	} @{ captured($sql)->{writes} };
}

is(writes('UPDATE t q_update SET b = b, s = s WHERE id <= 3'),
	't 0/3/0 b s', 'UPDATE');
is(writes('UPDATE parts_2 q_leaf SET v = v WHERE k = 1000'),
	'parts 0/1/0 v', 'UPDATE of a partition');
is( writes(
		'INSERT INTO t AS q_upsert (id) VALUES (1), (-1), (-2) ON CONFLICT (id) DO UPDATE SET a = 1'),
	't 2/1/0 a',
	'INSERT ... ON CONFLICT');
is(writes('WITH q_with AS (DELETE FROM t WHERE id < 0) SELECT 1'),
	't 0/0/2 ', 'DELETE in a WITH that nothing reads');
is( writes(
		'MERGE INTO small q_merge USING (VALUES (1), (9)) v (id) ON v.id = q_merge.id
		 WHEN MATCHED THEN UPDATE SET x = 1 WHEN NOT MATCHED THEN INSERT VALUES (9, 9)'),
	'small 1/1/0 x',
	'MERGE');
is( writes("CREATE TABLE q_copy (a int); COPY q_copy FROM stdin;\n1\n2\n\\.\n"),
	'q_copy 2/0/0 ', 'COPY');

run('SELECT 1 no_catalog FROM pg_class');
run('CREATE TEMP TABLE tmp (a int); SELECT 1 no_temp FROM tmp');
run('EXPLAIN SELECT 1 no_explain FROM t');
run('SET query_booster.mode = off; SELECT 1 no_mode FROM t');
set_config($node, 'query_booster.paused' => 'on');
run('SELECT 1 no_paused FROM t');
set_config($node, 'query_booster.paused' => 'off');
is_deeply([ statements($node, qr/\bno_/) ], [], 'what is not recorded');

run('CREATE DATABASE other');
$node->safe_psql('other', 'CREATE TABLE u (a int); SELECT * FROM u');
is( $node->safe_psql(
		'other',
		'CREATE EXTENSION query_booster; SELECT count(*) FROM query_booster.patterns();
		 SELECT * FROM u; SELECT count(*) FROM query_booster.patterns()'),
	"0\n1",
	'recording starts when the extension is created');

like(
	run('EXPLAIN (ANALYZE, TIMING OFF) SELECT count(*) FROM t WHERE b = 77'),
	qr/Aggregate.*actual rows=1\b.*Seq Scan.*actual rows=100\b/s,
	'EXPLAIN ANALYZE keeps its own counts');

done_testing();
