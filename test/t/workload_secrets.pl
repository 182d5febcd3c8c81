# No value is kept that a replay does not need, passwords and keys stay in
# memory, and constants go only to those who could read them from the tables.
use strict;
use warnings FATAL => 'all';

use JSON::PP;
use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;
use Workload qw(:all);

my $node = start_node('main',
	conf => "query_booster.sample_rate = 1\nlog_statement = none\nlog_min_error_statement = panic");

sub run { return $node->safe_psql('postgres', shift); }

sub export_as { return run("SET ROLE $_[0]; SELECT query_booster.export_workload()"); }

sub on_disk
{
	return join '', map { slurp_file($_) } glob $node->data_dir . '/query_booster/*';
}

sub marks_in { my %marks = map { $_ => 1 } $_[0] =~ /\b($_[1]_\w+)/g; return [ sort keys %marks ]; }

run(<<'SQL');
CREATE EXTENSION pgcrypto; CREATE EXTENSION citext;
CREATE TABLE t (id int PRIMARY KEY, a int, s text, "values" text, c citext);
INSERT INTO t SELECT i, i % 10, 'x' FROM generate_series(1, 100) i;
CREATE TABLE u (id int, s text);
CREATE FUNCTION mine(text, text) RETURNS bool LANGUAGE sql IMMUTABLE RETURN $1 = $2;
CREATE FUNCTION lpad(text, text, text) RETURNS text LANGUAGE sql IMMUTABLE RETURN $1;
CREATE OPERATOR === (function = mine, leftarg = text, rightarg = text);
CREATE TYPE hashed AS (hash text);
CREATE FUNCTION to_hashed(text) RETURNS hashed LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN ROW(md5($1)); END';
CREATE CAST (text AS hashed) WITH FUNCTION to_hashed;
CREATE OPERATOR ### (function = to_hashed, rightarg = text);
CREATE FUNCTION login(pw text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE copy text := pw;
BEGIN
	PERFORM 1 static FROM t WHERE s = copy;
	EXECUTE format('SELECT 1 dynamic FROM t WHERE s = %L', pw);
END $$;
CREATE FUNCTION look(pw text) RETURNS bigint LANGUAGE sql AS 'SELECT count(*) in_sql FROM t WHERE s = pw';
CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN PERFORM 1 triggered FROM t WHERE s = NEW.s; RETURN NEW; END $$;
CREATE TABLE audited (s text);
CREATE TRIGGER audit BEFORE INSERT ON audited FOR EACH ROW EXECUTE FUNCTION audit();
SQL

# Each statement, and what is held of it.
my @redactions = (
	q{INSERT INTO public.u AS w1 (id, s) VALUES (1, 'x'), (2, 'y') RETURNING 'z'} =>
	  'INSERT INTO public.u DEFAULT VALUES',
	q{INSERT INTO u AS w2 SELECT * FROM unnest('{1}'::int[], '{x}'::text[])} =>
	  'INSERT INTO u DEFAULT VALUES',
	q{INSERT INTO u AS w3 VALUES ((SELECT max(id) FROM t WHERE a = 3), upper('x')), (4, DEFAULT)} =>
	  'INSERT INTO u AS w3 VALUES ((SELECT max(id) FROM t WHERE a = 3), NULL), (NULL, DEFAULT)',
	q{INSERT INTO u AS w4 SELECT 100, 'x'::text AS s WHERE NOT EXISTS (SELECT FROM t WHERE id = 7)} =>
	  'INSERT INTO u AS w4 SELECT NULL, NULL::text AS s WHERE NOT EXISTS (SELECT FROM t WHERE id = 7)',
	q{INSERT INTO t AS w5 SELECT * FROM t WHERE id = 1 ON CONFLICT (id) DO UPDATE SET s = 'x' WHERE w5.s <> 'y'}
	  => 'INSERT INTO t AS w5 SELECT * FROM t WHERE id = 1 ON CONFLICT (id) DO UPDATE SET s = NULL WHERE NULL',
	q{UPDATE t w6 SET s='x',"values"='y'WHERE id = 1 RETURNING id, 'z'} =>
	  'UPDATE t w6 SET s=NULL,"values"=NULL WHERE id = 1 RETURNING id, NULL',
	q{UPDATE t w7 SET s = CASE WHEN w7.s IS DISTINCT FROM 'x' THEN 'x' END, a = a FROM u WHERE u.id = 2} =>
	  'UPDATE t w7 SET s = NULL, a = a FROM u WHERE u.id = 2',
	q{UPDATE t w8 SET (s, a) = ROW('x', (SELECT max(id) FROM u WHERE s = 'k')) WHERE id = 1} =>
	  q{UPDATE t w8 SET (s, a) = ROW(NULL, (SELECT max(id) FROM u WHERE s = 'k')) WHERE id = 1},
	q{WITH w9 AS (UPDATE t SET s = $$x$$ WHERE id = 1 RETURNING id) INSERT INTO u VALUES (1, E'\'')} =>
	  'WITH w9 AS (UPDATE t SET s = NULL WHERE id = 1 RETURNING id) INSERT INTO u VALUES (NULL, NULL)',
	q{MERGE INTO u w10 USING t ON t.id = w10.id AND t.id = 1 WHEN MATCHED AND t.s <> 'x' THEN UPDATE SET s = 'x' WHEN NOT MATCHED THEN INSERT (id, s) VALUES (t.id, 'y')}
	  => 'MERGE INTO u w10 USING t ON t.id = w10.id AND t.id = 1 WHEN MATCHED AND NULL THEN UPDATE SET s = NULL WHEN NOT MATCHED THEN INSERT (id, s) VALUES (t.id, NULL)',
	qq{/* x */ SELECT id/* y */w11 FROM t -- z\nWHERE s = '/* k */' FOR UPDATE /* x */\\; SELECT 'x'} =>
	  q{SELECT id w11 FROM t WHERE s = '/* k */' FOR UPDATE},
	q{COPY (SELECT id w12 FROM t WHERE id = 1) TO STDOUT (NULL 'x')} =>
	  'COPY (SELECT id w12 FROM t WHERE id = 1) TO STDOUT');
for my $i (1 .. @redactions / 2)
{
	my ($given, $held) = @redactions[ 2 * $i - 2, 2 * $i - 1 ];

	run($given);
	is(statement($node, qr/\bw$i\b/)->{exemplars}[0]{text}, $held, $held);
	run("SET query_booster.mode = off; BEGIN; $held; ROLLBACK") if $held !~ /t\.s/;
}

run(q{PREPARE p (text, text, int) AS UPDATE t bound SET s = crypt($1, gen_salt('md5')) WHERE id = $3;
	  EXECUTE p ('x', 'y', 5)});
is_deeply(param_values(statement($node, qr/bound/)->{exemplars}[0]),
	[ undef, undef, 5 ], 'parameters that are only stored, or not used at all');

run(<<'SQL');
CALL query_booster.reset();
SELECT 1 FROM t WHERE s = md5('SECRET_md5');
SELECT 1 FROM t WHERE s = encode(pg_catalog."sha256"(convert_to(lower('SECRET_nested'), 'UTF8')), 'hex');
SELECT 1 FROM t WHERE s = CRYPT /* */ ('SECRET_crypt', 'ab');
SELECT 1 FROM t WHERE digest('SECRET_folded', 'sha1') = s::bytea;
SELECT 1 FROM t WHERE mine(s, 'SECRET_inlined');
SELECT 1 FROM t WHERE s = ('SECRET_field'::text).md5;
SELECT 1 FROM t WHERE s = lpad(s, 'SECRET_overload', s);
SELECT 1 FROM t WHERE s === 'SECRET_operator';
SELECT 1 FROM t WHERE ROW(s)::record = ### 'SECRET_constant_operator';
SELECT 1 FROM t WHERE ROW(s)::record = 'SECRET_cast'::text::hashed;
SELECT 1 FROM t WHERE ROW(s)::record = CAST(lower('SECRET_qualified_cast') AS public."hashed");
SELECT 1 FROM t WHERE s = md5((SELECT max(s) FROM u WHERE s = 'SECRET_subquery'));
SELECT DISTINCT ON (a) md5(k) FROM t, lower('SECRET_from') k;
WITH key AS (SELECT 'SECRET_with' k) SELECT pgp_sym_encrypt(s, k) FROM t, key WHERE id = 1;
SELECT 1 FROM t WHERE EXISTS (SELECT FROM (VALUES ('SECRET_values')) v (k) WHERE md5(k) = s);
UPDATE t SET s = v.s FROM (VALUES (0, 'SECRET_bulk')) v (id, s) WHERE t.id = v.id;
PREPARE p AS SELECT 2 FROM t WHERE s = crypt($1, 'ab'); EXECUTE p ('SECRET_parameter');
SELECT login('SECRET_plpgsql'), look('SECRET_sql');
INSERT INTO audited VALUES ('SECRET_trigger');
DO $$ DECLARE k text := 'SECRET_block'; BEGIN PERFORM 1 b FROM t WHERE s = k; PERFORM md5(k); END $$;

SELECT count(*) FROM t WHERE lower(s) IN ('PLAIN_list', 'x') AND a = ANY (ARRAY[1]);
SELECT md5(s), mine(s, s) FROM t WHERE s = 'PLAIN_beside';
SELECT 1 FROM t WHERE c = 'PLAIN_citext';
SELECT 1 FROM t, (VALUES ('PLAIN_alias')) v (k) WHERE s = k::varchar(20);
PREPARE q AS SELECT 3 FROM t WHERE s = $1; EXECUTE q ('PLAIN_parameter');
DO $$ DECLARE k text := 'PLAIN_block'; BEGIN PERFORM 1 c FROM t WHERE s = k; END $$;
SQL
$node->psql('postgres', q{SELECT s::int FROM t WHERE s <> md5('SECRET_failed')});
$node->pgbench('-n -t 1 -M extended -D k=PLAIN_wire',
	0, [], [qr/^$/], 'extended protocol', { wire => "SELECT 4 wire FROM t WHERE s = :k;\n" });

# One that is worth tuning, and one with a rewrite that would hold its key.
run(<<'SQL');
CREATE TABLE big AS SELECT i AS id, md5(i::text)::varchar(32) AS hash, '2020-01-01'::timestamp + i * interval '1 min' AS at
FROM generate_series(1, 50000) i;
VACUUM ANALYZE big;
SQL
repeat($node, 8, sub { "SELECT id FROM big WHERE hash = md5('SECRET_tuned$_[0]')" });
my $notices = run_cycle($node);
run('CREATE INDEX ON big (at)');
set_config($node, 'query_booster.mode' => 'recommend');
repeat($node, 8, q{SELECT id, md5(hash || 'SECRET_finding') FROM big WHERE at::date = '2020-01-03'});
$notices .= run_cycle($node);
like(run('SELECT * FROM query_booster.findings()'), qr/late_filter.*password or key/s,
	'a finding says why it has no SQL');
like(run("EXPLAIN SELECT id FROM big WHERE hash = md5('other')"),
	qr/qb_/, 'a statement with a secret is tuned');

my @plain = map { "PLAIN_$_" } qw(alias beside block citext list parameter wire);
my $shown = run(q{SELECT query_booster.export_workload(), query_booster.report(), query_booster.report('html');
	SELECT * FROM query_booster.findings(); SELECT * FROM query_booster.patterns();
	SELECT * FROM query_booster.optimizations(); SELECT * FROM query_booster.history()});
is_deeply(marks_in($shown . $notices, 'SECRET'), [], 'no function shows a secret');
is_deeply(marks_in($shown, 'PLAIN'), \@plain, 'other constants are exported');
$node->restart;
is_deeply(marks_in(on_disk() . slurp_file($node->logfile), 'SECRET'), [], 'none is on disk or in the log');
is_deeply(marks_in(on_disk(), 'PLAIN'), \@plain, 'other constants are saved');

run(<<'SQL');
CALL query_booster.reset();
CREATE SCHEMA closed;
CREATE TABLE closed.t (s text); CREATE TABLE guarded (s text); CREATE TABLE partly (s text, other text);
CREATE TABLE denied (id int PRIMARY KEY, s text);
ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
CREATE ROLE monitor IN ROLE pg_monitor;
CREATE ROLE reader IN ROLE pg_monitor;
CREATE ROLE all_data IN ROLE pg_monitor, pg_read_all_data;
CREATE ROLE all_rows BYPASSRLS IN ROLE pg_monitor, pg_read_all_data;
GRANT SELECT ON t, closed.t, guarded TO reader;
GRANT SELECT (other) ON partly TO reader;
SELECT 1 FROM t WHERE s = 'OF_granted';
SELECT 1 FROM closed.t WHERE s = 'OF_schema';
SELECT 1 FROM guarded WHERE s = 'OF_policy';
SELECT 1 FROM partly WHERE s = 'OF_column';
SELECT 1 FROM t JOIN denied USING (id) WHERE denied.s = 'OF_join';
SELECT 1 FROM t LEFT JOIN denied d ON d.id = t.id AND d.s = 'OF_removed';
SELECT 1 FROM t, pg_authid WHERE rolpassword = 'OF_catalog';
SQL
my %visible = (
	monitor => [],
	reader => ['granted'],
	all_data => [qw(catalog column granted join removed schema)],
	all_rows => [qw(catalog column granted join policy removed schema)]);
is_deeply(marks_in(export_as($_), 'OF'), [ map { "OF_$_" } @{ $visible{$_} } ], "constants for $_")
  for sort keys %visible;
is(scalar @{ decode_json(export_as('monitor'))->{statements} }, 7, 'a monitor still gets the statements');

run('CREATE TABLE dated AS TABLE big; CREATE INDEX ON dated (at); ANALYZE dated; GRANT SELECT ON dated TO reader');
repeat($node, 8, q{SELECT id FROM dated WHERE at::date = '2020-01-03' AND hash <> 'OF_finding'});
run_cycle($node);
for my $source ('* FROM query_booster.findings()', 'query_booster.report()')
{
	like(run("SET ROLE reader; SELECT $source"), qr/OF_finding/, "a reader gets a rewrite from $source");
	unlike(run("SET ROLE monitor; SELECT $source"), qr/OF_finding/, 'a monitor does not');
}

# Whatever the brackets and quotes around them, stored values go and conditions stay.
srand 12;

sub pick { return $_[ rand @_ ]; }

sub value
{
	my ($mark, $depth) = @_;

	return pick("'$mark'", "E'\\'$mark'", "\$q\$$mark, where'\$q\$", "'$mark''--'") if $depth == 0;
	my ($one, $two) = map { value($mark, $depth - 1) } 1, 2;
	return pick(
		"($one)", "$one /* GONE_comment */ || $two", "coalesce($one, $two)",
		"(ARRAY[$one, $two])[1]", "substring($one FROM 1)",
		"CASE WHEN $one IS DISTINCT FROM $two THEN $one END");
}

run('CALL query_booster.reset()');
repeat(
	$node, 200,
	sub {
		my ($one, $two) = map { value('GONE_value', int rand 3) } 1, 2;
		my $test = "s = 'KEPT_$_[0]'";

		return pick(
			qq{UPDATE t r$_[0] SET s = $one, "values" = $two WHERE $test},
			qq{UPDATE t r$_[0] SET (s, "values") = ($one, $two) WHERE $test RETURNING $one},
			"INSERT INTO u AS r$_[0] VALUES ((SELECT id FROM t WHERE $test), $one), (1, $two)",
			"WITH r$_[0] AS (INSERT INTO u (s) VALUES ($one)) UPDATE t SET s = $two WHERE $test");
	});
my $export = export_as('all_rows');
is_deeply(marks_in($export, 'GONE'), [], 'random writes keep no stored value');
is(scalar @{ marks_in($export, 'KEPT') }, 200, 'and every condition');
is( $node->psql(
		'postgres', join ';',
		map { "EXPLAIN $_->{exemplars}[0]{text}" } @{ decode_json($export)->{statements} }),
	0,
	'and are still statements');

done_testing();
