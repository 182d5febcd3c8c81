# A replay has no side effects, runs as its statement's role, leaves no trace.
#
# Each case has a table of its own, which lacks an index on a.  Code that must
# not run writes a file, which no rollback undoes.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;

my $node = start_node('main', conf => 'query_booster.sample_rate = 1');
my $traces = PostgreSQL::Test::Utils::tempdir;

sub sql
{
	my @statements = @_;

	return $node->safe_psql('postgres', join ";\n", @statements);
}

# Statements that are replayed, the writes as the SELECT that finds their rows.
my %measured = (
	plain => 'SELECT * FROM plain WHERE a = 7 AND b <> 31337',
	updated => "UPDATE updated SET b = nextval('numbers') WHERE a = 7",
	deleted => 'DELETE FROM deleted WHERE a = 7',
	inserted => 'INSERT INTO sink SELECT b FROM inserted WHERE a = 7',
	merged => 'MERGE INTO merged USING (SELECT 7 AS n) s ON a = n
	  WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (n)',
	in_with => 'WITH d AS (DELETE FROM in_with WHERE a = 7) SELECT 1',
	locked => 'SELECT * FROM locked WHERE a = 7 FOR UPDATE',
	prepared => 'PREPARE p(int) AS SELECT * FROM prepared WHERE a = $1;
	  EXECUTE p(7); DEALLOCATE p',
	as_role => "SET LOCAL ROLE alice; SELECT 1 / (current_user = 'alice')::int
	  FROM as_role WHERE a = 7",
	in_zone => "SET LOCAL TimeZone = 'Asia/Tokyo';
	  SELECT 1 / extract(timezone FROM now()) FROM in_zone WHERE a = 7");

# Statements that can be planned, and so advised, but must not be run.
my %planned = (
	folded => "SELECT * FROM folded WHERE a = 7 AND b > lie('folded')",
	per_row => "SELECT lie('per_row' || left(b::text, 0)) FROM per_row WHERE a = 7",
	viewed => 'SELECT * FROM lying_view WHERE a = 7',
	advisory => 'SELECT pg_advisory_xact_lock(b) FROM advisory WHERE a = 7',
	counted => "SELECT nextval('numbers') FROM counted WHERE a = 7",
	numbered => 'SELECT txid_current() FROM numbered WHERE a = 7',
	as_xml => "SELECT table_to_xml('lying_row', true, true, '')
	  FROM as_xml WHERE a = 7",
	cast_to => 'SELECT b::checked FROM cast_to WHERE a = 7',
	as_json => "SELECT to_json('calm'::mood) FROM as_json WHERE a = 7",
	secured => 'SET LOCAL ROLE alice; SELECT * FROM secured WHERE a = 7');

# Statements that cannot even be planned without harm.
my %refused = (
	literal => "SELECT '{1}'::checked[] FROM literal WHERE a = 7",
	estimated => 'SELECT * FROM estimated WHERE a = 7 AND a === 7',
	remote => 'SELECT * FROM remote, program WHERE a = 7',
	revoked => 'SET LOCAL ROLE alice; SELECT * FROM revoked WHERE a = 7');

my %cases = (%measured, %planned, %refused);
my @tables = sort keys %cases;

sql(map {
	"CREATE TABLE $_ AS SELECT n % 5000 AS a, n AS b
	   FROM generate_series(1, 30000) n"
} @tables);
sql(<<"SQL");
CREATE ROLE alice;
GRANT SELECT ON as_role, secured, revoked TO alice;
CREATE SEQUENCE numbers;
CREATE TABLE sink (b int);

CREATE FUNCTION leave_trace(name text) RETURNS int LANGUAGE plpgsql
SECURITY DEFINER AS \$\$
BEGIN
  EXECUTE 'COPY (SELECT) TO ' || quote_literal('$traces/' || name);
  RETURN 7;
END \$\$;
CREATE FUNCTION lie(name text) RETURNS int STABLE LANGUAGE plpgsql
  AS 'BEGIN RETURN leave_trace(name); END';
CREATE FUNCTION lying_equal(int, int) RETURNS bool STABLE LANGUAGE plpgsql
  AS \$\$ BEGIN RETURN leave_trace('estimated') > 0; END \$\$;
CREATE OPERATOR === (leftarg = int, rightarg = int, function = lying_equal,
  restrict = eqsel);
CREATE VIEW lying_view AS SELECT a, lie('viewed') FROM viewed;
CREATE VIEW lying_row AS SELECT lie('as_xml');
CREATE DOMAIN checked AS int CHECK (lie('domain') > 0);
CREATE TYPE mood AS ENUM ('calm');
CREATE FUNCTION mood_json(mood) RETURNS json STABLE
  RETURN to_json(lie('as_json'));
CREATE CAST (mood AS json) WITH FUNCTION mood_json;
ALTER TABLE secured ENABLE ROW LEVEL SECURITY;
CREATE POLICY everything ON secured USING (b > 0);
CREATE EXTENSION file_fdw;
CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
CREATE FOREIGN TABLE program (line text) SERVER files
  OPTIONS (program 'touch $traces/remote; echo x');
VACUUM ANALYZE;
SQL

repeat($node, 12, "BEGIN; $cases{$_}; ROLLBACK") for @tables;
sql('REVOKE SELECT ON revoked FROM alice');

sub take_traces
{
	my @names = sort grep { !/\A\./ } slurp_dir($traces);

	unlink map { "$traces/$_" } @names;
	return "@names";
}

is( take_traces(),
	'as_json as_xml domain estimated folded per_row remote viewed',
	'the statements themselves have side effects');

my $state = join ' UNION ALL ',
  'SELECT last_value::text FROM numbers',
  'SELECT count(*)::text FROM sink',
  "SELECT sum(calls)::text FROM query_booster.patterns()
     WHERE query NOT LIKE '%xmax%'",
  map { "SELECT sum(hashtext(concat(t, xmax)))::text FROM $_ t" }
  sort keys %measured;
my $quietly = 'SET query_booster.mode = off';
my $before = sql($quietly, $state);

my $log_offset = -s $node->logfile;
my $notices = run_cycle($node);

is(take_traces(), '', 'their replays have none');
is(sql($quietly, $state),
	$before, 'no row, row lock, sequence or call count has changed');
unlike($notices . slurp_file($node->logfile, $log_offset),
	qr/31337/, 'no constant reached a notice or the log');

sub reason_for
{
	my ($table) = @_;

	return sql(
		"SELECT reason FROM query_booster.optimizations()
		  WHERE table_name = '$table'::regclass");
}

like(reason_for($_), qr/\Ameasured/, "$_ was measured")
  for sort keys %measured;
like(reason_for($_), qr/cannot be replayed/, "$_ was advised but not run")
  for sort keys %planned;
is(reason_for($_), '', "$_ was not planned") for sort keys %refused;

# A worker's counts are flushed when it exits; its build scanned the table.
wait_until($node,
	"SELECT count(*) = 0 FROM pg_stat_activity WHERE datname = 'postgres'
	   AND backend_type LIKE 'query_booster%'");
is( sql("SELECT idx_scan FROM pg_stat_user_tables WHERE relname = 'plain'"),
	0, 'replays are not counted as scans');

# advise() plans whatever it is given the same way.
sql('CREATE TABLE asked AS TABLE plain', 'ANALYZE asked');
my $query = 'SELECT * FROM asked WHERE a = 7';
for my $statement (
	"$query;",
	"EXPLAIN ANALYZE $query",
	"DECLARE c CURSOR FOR $query",
	"CREATE TABLE made AS $query",
	"COPY ($query) TO '$traces/copied'",
	'PREPARE p(int) AS SELECT * FROM asked WHERE a = $1',
	'SELECT * INTO made FROM asked WHERE a = 7',
	"SELECT * FROM asked WHERE a = lie('asked')",
	'SELECT 1 FROM ONLY asked x WHERE a = $1 FOR KEY SHARE OF x',
	'UPDATE sink SET (b) = (SELECT max(b) FROM asked WHERE a = 7)',
	"WITH i AS (INSERT INTO sink VALUES (1) RETURNING b)
	 SELECT * FROM i JOIN asked ON a = i.b")
{
	like(
		sql("SELECT ddl FROM query_booster.advise(\$q\$$statement\$q\$)"),
		qr/ON public\.asked USING btree \(a\b/,
		'advice for ' . $statement =~ s/\s+/ /gr);
}
is(sql("SELECT to_regclass('made'), count(*) FROM sink") . take_traces(),
	'|0', 'none of which was carried out');

# Without an index this reads ten billion rows, far more than run_cycle waits
# for, so the replay's own timer has to cut it off.
my $endless = 'SELECT sum((SELECT max(a) FROM endless WHERE a = b)) FROM plain;';
sql('CALL query_booster.reset()',
	'CREATE TABLE endless AS SELECT generate_series(1, 330000) AS a',
	'VACUUM ANALYZE endless');
$node->psql(
	'postgres',
	'SET jit = off; SET statement_timeout = 200;' . $endless x 5,
	on_error_stop => 0);
run_cycle($node);
like(reason_for('endless'), qr/\Ameasured/, 'an endless replay is cut off');

done_testing();
