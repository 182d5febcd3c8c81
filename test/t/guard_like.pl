# CREATE TABLE (LIKE) copies what it would if our objects were not there.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;

my $node = start_node('main', extension => 0);

# The user's objects include twins of ours, and one that was taken over.
my $tables = <<~'SQL';
	CREATE TABLE t (gone int, a int PRIMARY KEY, b int, c text);
	CREATE TABLE u (x int, y int);
	CREATE TABLE whole (a int, b int, c text) PARTITION BY RANGE (a);
	CREATE FOREIGN DATA WRAPPER nothing;
	CREATE SERVER nowhere FOREIGN DATA WRAPPER nothing;
	ALTER TABLE t DROP gone;
	SQL
my $ours = <<~'SQL';
	CREATE INDEX qb_twin ON t (b);
	CREATE INDEX qb_wrapped ON t (((ROW(c)).f1)) WHERE COALESCE(octet_length(c), 0) <= 256;
	CREATE INDEX qb_other ON u (x);
	CREATE STATISTICS qb_twins ON a, b FROM t;
	CREATE STATISTICS qb_expression ON (lower(c)) FROM t;
	COMMENT ON INDEX qb_twin IS 'query_booster v1 active btree id=1';
	COMMENT ON INDEX qb_wrapped IS 'query_booster v1 trial btree id=2';
	COMMENT ON INDEX qb_other IS 'query_booster v1 active btree id=3';
	COMMENT ON STATISTICS qb_twins IS 'query_booster v1 active statistics id=4';
	COMMENT ON STATISTICS qb_expression IS 'query_booster v1 active statistics id=5';
	SQL
my $theirs = <<~'SQL';
	CREATE INDEX twin ON t (b);
	CREATE INDEX qb_unmarked ON t (b, a);
	CREATE INDEX renamed ON t (c);
	CREATE INDEX other ON u (y);
	CREATE STATISTICS twins ON a, b FROM t;
	COMMENT ON INDEX twin IS 'mine';
	COMMENT ON INDEX renamed IS 'query_booster v1 active btree id=6';
	SQL

$node->safe_psql('postgres', 'CREATE DATABASE tuned; CREATE DATABASE untuned');
$node->safe_psql('tuned', "$tables $ours $theirs");
$node->safe_psql('untuned', "$tables $theirs");

sub objects_after
{
	my ($database, $statement, $copy) = @_;

	return $node->safe_psql($database, <<~"SQL") =~ s/pg_temp_\d+/pg_temp/gr;
		BEGIN;
		$statement;
		SELECT pg_get_indexdef(indexrelid), obj_description(indexrelid) FROM pg_index
			WHERE indrelid = '$copy'::regclass ORDER BY 1;
		SELECT pg_get_statisticsobjdef(oid), obj_description(oid) FROM pg_statistic_ext
			WHERE stxrelid = '$copy'::regclass ORDER BY 1;
		ROLLBACK;
		SQL
}

my @forms = (
	['CREATE TABLE c (LIKE t INCLUDING ALL)'],
	['CREATE TABLE c (LIKE t INCLUDING INDEXES)'],
	['CREATE TABLE c (LIKE t INCLUDING STATISTICS)'],
	['CREATE TABLE c (LIKE t INCLUDING ALL EXCLUDING COMMENTS)'],
	['CREATE TABLE c (n serial UNIQUE, LIKE u INCLUDING ALL, LIKE t INCLUDING ALL, UNIQUE (b))'],
	['CREATE TABLE c (LIKE t INCLUDING ALL) PARTITION BY RANGE (a)'],
	['CREATE TABLE c (LIKE t INCLUDING ALL); ALTER TABLE c ALTER c TYPE int USING c::int'],
	[   'CREATE TABLE c (LIKE t INCLUDING ALL);
		 ALTER TABLE whole ATTACH PARTITION c FOR VALUES FROM (1) TO (9)'
	],
	[ 'CREATE TEMPORARY TABLE t (LIKE t INCLUDING ALL)', 'pg_temp.t' ],
	[ 'CREATE SCHEMA s CREATE TABLE c (LIKE public.t INCLUDING ALL)', 's.c' ],
	[ 'CREATE TABLE qb_copy (LIKE t INCLUDING ALL)', 'qb_copy' ],

	# The second call runs a cached statement, which must not be written on.
	[   q{CREATE FUNCTION f() RETURNS void LANGUAGE plpgsql
		  AS 'BEGIN CREATE TABLE c (LIKE t INCLUDING ALL); END';
		  SELECT f(); DROP TABLE c; SELECT f()}
	]);
push @forms, ['CREATE FOREIGN TABLE c (LIKE t INCLUDING ALL) SERVER nowhere']
  if $node->pg_version >= 18;

for my $form (@forms)
{
	my ($statement, $copy) = ($form->[0], $form->[1] // 'c');
	my $wanted = objects_after('untuned', $statement, $copy);

	like($wanted, qr/CREATE/, "the user's objects are copied");
	is(objects_after('tuned', $statement, $copy), $wanted, $statement =~ s/\s+/ /gr);
}

unlike(objects_after('tuned', 'CREATE TABLE qb_copy (LIKE t INCLUDING ALL)', 'qb_copy'),
	qr/query_booster/, 'no copy bears a mark');

done_testing();
