# Every caller of the hooks in the server gets the same results with capture as
# without it, alone and on either side of other modules.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;

my $node = start_node('main', conf => 'query_booster.sample_rate = 1');
my ($libraries) = run_command([ 'pg_config', '--pkglibdir' ]);
my $others = join ',', grep { -e "$libraries/$_.so" } qw(pg_stat_statements auto_explain pgaudit);

$node->safe_psql('postgres', <<'SQL');
CREATE EXTENSION pg_stat_statements;
CREATE ROLE powerless;
CREATE TABLE t AS SELECT i AS id, i::text AS s FROM generate_series(1, 5) i;
CREATE TABLE log (id int);
CREATE VIEW v AS TABLE t;
CREATE RULE logged AS ON INSERT TO v DO INSTEAD (INSERT INTO log VALUES (NEW.id); SELECT count(*) FROM log);
CREATE MATERIALIZED VIEW m AS SELECT 1 / (id - (SELECT count(*) FROM log)) FROM t;
CREATE FUNCTION lazy() RETURNS SETOF int LANGUAGE sql STABLE SET work_mem = '1MB' AS 'SELECT id FROM t';
CREATE FUNCTION atomic(n int) RETURNS int BEGIN ATOMIC SELECT 1 / (id - n) FROM t; END;
CREATE FUNCTION repath() RETURNS int LANGUAGE plpgsql AS $$
BEGIN
	PERFORM set_config('search_path', 'one, public', true), set_config('search_path', 'two, public', true);
	RAISE 'after a change of path';
END $$;
CREATE PROCEDURE commits() LANGUAGE plpgsql AS $$
DECLARE r record;
BEGIN FOR r IN SELECT 1 / (id - 4) FROM t LOOP COMMIT; END LOOP; END $$;

CREATE SCHEMA closed;
CREATE TABLE closed.loaded (id int);
CREATE FUNCTION demote() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN SET ROLE powerless; RETURN NULL; END';
CREATE TRIGGER demote AFTER INSERT ON closed.loaded EXECUTE FUNCTION demote();
SQL

my $script = <<'SQL';
BEGIN; INSERT INTO v VALUES (1); REFRESH MATERIALIZED VIEW m; ROLLBACK;
REFRESH MATERIALIZED VIEW m WITH NO DATA; REFRESH MATERIALIZED VIEW m;
SELECT lazy() LIMIT 2; SELECT atomic(9); SELECT atomic(1);
BEGIN; SET LOCAL search_path = zero, public; SELECT repath() FROM t; ROLLBACK;
CALL commits();
DECLARE held SCROLL CURSOR WITH HOLD FOR TABLE t; FETCH 2 held; FETCH PRIOR held; CLOSE held;
DECLARE fails CURSOR WITH HOLD FOR SELECT 1 / (id - 3) FROM t;
BEGIN; DECLARE c CURSOR FOR SELECT 1 / (id - 3) FROM t; FETCH 0 c; FETCH c; SAVEPOINT s;
FETCH ALL c; ROLLBACK TO s; FETCH c; ROLLBACK;
PREPARE p (int, text) AS SELECT 1 / (id - $1) FROM t;
BEGIN; CREATE TABLE a AS EXECUTE p (9, NULL); CREATE TABLE b AS TABLE t WITH NO DATA; ROLLBACK;
EXPLAIN (COSTS OFF) EXECUTE p (1, NULL); EXPLAIN (COSTS OFF) DECLARE d CURSOR FOR TABLE t;
EXPLAIN (ANALYZE) CREATE TABLE e AS EXECUTE p (1, NULL);
COPY (SELECT 1 / (id - 2) FROM t) TO STDOUT;
SELECT query_to_xml('SELECT 1 / (id - 2) FROM t', true, true, '');
COPY closed.loaded FROM STDIN;
1
\.
SELECT current_user;
SQL

sub outcome
{
	my ($mode) = @_;
	my (undef, $output, $errors) = $node->psql(
		'postgres', "SET query_booster.mode = $mode;\n$script",
		on_error_stop => 0);

	return $output . $errors;
}

my $expected = outcome('off');
like($expected, qr/powerless.*division by zero/s, 'the script runs to its end, with its errors');

$node->append_conf(
	'postgresql.conf', "pg_stat_statements.track = all\nauto_explain.log_min_duration = 0
	auto_explain.log_nested_statements = on\npgaudit.log = all\npgaudit.log_rows = on");
for my $order ('query_booster', "query_booster,$others", "$others,query_booster")
{
	$node->append_conf('postgresql.conf', "shared_preload_libraries = '$order'");
	$node->restart;
	is(outcome('auto'), $expected, $order);
	next if $order !~ /,/;

	is( $node->psql(
			'postgres', q{SET auto_explain.log_analyze = on; SELECT pg_stat_statements_reset();
			SELECT 1 / (id - 1) FROM t; SELECT s AS after_error FROM t}, on_error_stop => 0),
		0, 'an error passes through them');
	is( $node->safe_psql(
			'postgres', "SELECT toplevel, rows FROM pg_stat_statements WHERE query ~ 'AS after_error'"),
		't|5',
		'and leaves their counts right');
}

done_testing();
