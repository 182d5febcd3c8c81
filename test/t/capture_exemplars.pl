# Exemplars can be run again, whichever way their statement arrived.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;
use Workload qw(:all);

my $node = start_node('main', conf => 'query_booster.sample_rate = 1');

sub run { return $node->safe_psql('postgres', shift); }

sub exemplar { return held_statement($node, shift)->{exemplars}[0]; }

sub quoted { return defined $_[0] ? "'" . ($_[0] =~ s/'/''/gr) . "'" : 'NULL'; }

# What the exemplar returns when it runs by itself.
sub result_of
{
	my ($exemplar) = @_;
	my @types = map { qq("$_->{type}[0]"."$_->{type}[1]") } @{ $exemplar->{params} };
	my @values = map { quoted($_) } @{ param_values($exemplar) };
	my $off = 'SET query_booster.mode = off;';

	return run("$off $exemplar->{text}") if !@types;
	local $" = ', ';
	return run("$off PREPARE p (@types) AS $exemplar->{text}; EXECUTE p (@values)");
}

run(<<'SQL');
CREATE TABLE t AS SELECT i AS id, i % 10 AS a FROM generate_series(1, 1000) i;
ALTER TABLE t ADD PRIMARY KEY (id);
CREATE TYPE pair AS (low int, high int);
CREATE ROLE alice;
ANALYZE;
SQL

run("SELECT 1; SELECT count(*) multi FROM t WHERE a = 3 /* secret */; SELECT 2"
	  =~ s/;/\\;/gr);
is( statement($node, qr/multi/)->{query},
	'SELECT count(*) multi FROM t WHERE a = $1',
	'one statement of several, without constants or comments');
is(result_of(exemplar(qr/multi/)), 100, 'and it runs');

repeat($node, 20, 'SELECT 1 same FROM t WHERE a = 1');
is(scalar @{ statement($node, qr/same/)->{exemplars} }, 1, 'no duplicates');
run('select  1 same from t where a=2');
is(scalar @{ statement($node, qr/same/)->{exemplars} },
	2, 'other constants are taken while there is room');

run('SELECT pg_sleep(0.5) rolling FROM t WHERE id = 1');
repeat($node, 100, sub { "SELECT pg_sleep(0) rolling FROM t WHERE id = $_[0]" });
my ($slowest, @others) = @{ statement($node, qr/rolling/)->{exemplars} };
like($slowest->{text}, qr/0\.5/, 'the slowest is kept');
is(scalar(grep { $_->{text} =~ /= (\d+)/ && $1 > 50 } @others),
	4, 'the other four roll on');

run(<<'SQL');
SET extra_float_digits = -5; SET DateStyle = 'SQL, DMY'; SET TimeZone = 'Asia/Kolkata';
SET enable_sort = off; SET work_mem = '1GB'; SET plan_cache_mode = force_generic_plan;
PREPARE p (float8, timestamptz, text, int[]) AS SELECT $1, $2, $3 typed FROM t WHERE id = ANY ($4);
EXECUTE p (0.1::float8 + 0.2, '03/02/2020', NULL, '{1,2}');
SQL
my $e = exemplar(qr/typed/);
is_deeply(
	param_values($e),
	[ '0.30000000000000004', '2020-02-03 00:00:00+05:30', undef, '{1,2}' ],
	'parameters read back exactly');
is_deeply(
	$e->{settings},
	{
		search_path => '"$user", public',
		DateStyle => 'SQL, DMY',
		IntervalStyle => 'postgres',
		TimeZone => 'Asia/Kolkata',
		standard_conforming_strings => 'on',
		enable_sort => 'off'
	},
	"the session's settings, but not its larger memory limit");
ok($e->{generic_plan}, 'forced generic plans are noted');

$node->pgbench('-n -t 3 -M extended', 0, [], [qr/^$/], 'extended protocol',
	{ extended => "\\set a 4\nSELECT count(*) wire FROM t WHERE a = :a;\n" });
is(result_of(exemplar(qr/wire/)), 100, 'bound parameters');

run(<<'SQL');
CREATE FUNCTION in_plpgsql(wanted int, p pair) RETURNS void LANGUAGE plpgsql AS $$
<<block>>
DECLARE
	n int; r record; "Odd Name" int := 20; numbers int[]; whole t := (7, 7);
BEGIN
	SELECT 30 AS top INTO r;
	SELECT count(*) f_into INTO n FROM t WHERE a = wanted AND id <= wanted + 98;
	PERFORM count(*) f_fields FROM t WHERE id BETWEEN p.low AND r.top;
	PERFORM count(*) f_label FROM t WHERE id<=block."Odd Name" AND id > $1;
	n := (SELECT count(*) f_assign FROM t WHERE a = wanted);
	n = (SELECT count(*) f_equals FROM t WHERE a = wanted);
	numbers[wanted] := (SELECT count(*) f_element FROM t WHERE a = wanted);
	IF (SELECT count(*) f_if FROM t WHERE a = wanted) = 100 THEN NULL; END IF;
	IF EXISTS (SELECT 1 f_exists FROM t) THEN NULL; END IF;
	PERFORM count(*) f_star FROM t WHERE (id, a) = ROW(whole.*);
	FOR r IN SELECT id f_loop FROM t WHERE id = wanted LOOP NULL; END LOOP;
	EXECUTE 'SELECT count(*) f_dynamic FROM t WHERE id <= $1' USING wanted;
END $$;
SELECT in_plpgsql(2, (11, 12));

CREATE FUNCTION in_sql(wanted int, p pair) RETURNS bigint LANGUAGE sql AS $$
	SELECT count(*) f_first FROM t WHERE id <= in_sql.wanted;
	SELECT count(*) f_second FROM t WHERE id BETWEEN p.low AND (in_sql.p).high + $1;
$$;
SELECT in_sql(3, (11, 12));
SQL
my %expected = (
	into => 10, fields => 20, label => 18, assign => 100, equals => 100,
	element => 100, if => 't', exists => 't', star => 1, loop => 2,
	dynamic => 2, first => 3, second => 5);
is(result_of(exemplar(qr/f_$_/)), $expected{$_}, "in a function: $_")
  for sort keys %expected;

run(<<'SQL');
CREATE FUNCTION one(x int, y int) RETURNS void LANGUAGE plpgsql
AS 'BEGIN PERFORM x - y twins FROM t WHERE id = 1; END';
CREATE FUNCTION two(y int, x int) RETURNS void LANGUAGE plpgsql
AS 'BEGIN PERFORM x - y twins FROM t WHERE id = 1; END';
SELECT one(10, 1), two(2, 20), one(30, 3);
SQL
is_deeply(
	[ sort { $a <=> $b } map { result_of($_) } @{ held_statement($node, qr/twins/)->{exemplars} } ],
	[ 9, 18, 27 ],
	'one text in two functions');

run('CREATE TABLE child (id int REFERENCES t); INSERT INTO child VALUES (7)');
is_deeply(param_values(exemplar(qr/"public"."t" x.*FOR KEY SHARE/)),
	[7], "a foreign key's check");

for my $end (qw(COMMIT ROLLBACK))
{
	run("BEGIN\\; DECLARE c CURSOR FOR SELECT id by_$end FROM t; FETCH 3 c; FETCH 4 c; $end");
	my $s = statement($node, qr/by_$end/);
	is("$s->{calls} $s->{exemplars}[0]{row_limit} $s->{exemplars}[0]{cursor}",
		'1 7 1', "a cursor ended by $end");
}

run('BEGIN; DECLARE c NO SCROLL CURSOR FOR SELECT id forward FROM t; FETCH ALL c; COMMIT');
ok(exemplar(qr/forward/)->{no_scroll}, 'a cursor that cannot move back');

run(<<'SQL');
CREATE FUNCTION open_cursor() RETURNS refcursor LANGUAGE plpgsql
SECURITY DEFINER SET search_path = public
AS $$ DECLARE c refcursor := 'c'; BEGIN OPEN c FOR SELECT id definer FROM t; RETURN c; END $$;
SET ROLE alice; SET search_path = elsewhere;
BEGIN; SELECT public.open_cursor(); FETCH ALL c; COMMIT;
SQL
my $s = statement($node, qr/definer/);
is( "$s->{role} $s->{exemplars}[0]{settings}{search_path}",
	run('SELECT current_user') . ' public',
	'a cursor keeps the role and path that it was opened with');

my (undef, undef, $error) = $node->psql('postgres', <<'SQL');
SET statement_timeout = '500ms';
DO 'DECLARE n int := 600; BEGIN PERFORM pg_sleep(n) cancelled FROM t WHERE a = 1; END';
SQL
like($error, qr/ERROR:  canceling statement due to statement timeout/, 'a timeout');
$s = statement($node, qr/cancelled/);
is( "$s->{calls} $s->{cancelled_calls} " . filters($s) . " @{param_values($s->{exemplars}[0])}",
	'1 1 t(a:point) 600', 'is recorded, with its exemplar');

my $list = join ',', 1 .. 20_000;
run(<<"SQL");
SELECT 1 r_list FROM t WHERE id IN ($list);
PREPARE p (text) AS SELECT length(\$1) r_value FROM t LIMIT 1; EXECUTE p (repeat('x', 1000000));
CREATE TEMP TABLE tmp (id int); SELECT 1 r_temp FROM t LEFT JOIN tmp USING (id);
CREATE FUNCTION parsed() RETURNS bigint BEGIN ATOMIC SELECT count(*) FROM t; END; SELECT parsed();
DO 'DECLARE r record; BEGIN SELECT 1 a INTO r; PERFORM r r_record FROM t; END';
SQL
my %reasons = (
	list => qr/larger than 32 kB/, value => qr/too large/, temp => qr/temporary/,
	record => qr/type cannot be read back/);
like(statement($node, qr/r_$_/)->{no_exemplar_reason}, $reasons{$_}, "no exemplar: $_")
  for sort keys %reasons;
like(statement($node, qr/^$/)->{no_exemplar_reason}, qr/pre-parsed/, 'no exemplar: BEGIN ATOMIC');

for my $command ('CREATE TABLE made AS SELECT id FROM t', 'COPY (SELECT id FROM t) TO STDOUT')
{
	run("SELECT 1\\; $command");
	is(exemplar(qr/^\Q$command/)->{text}, $command, $command);
}

for my $pad ('', 'x')
{
	my $names = join ',', map { "a \xe2\x82\xac\xe2\x82\xac\xe2\x82\xac\xe2\x82\xac\xe2\x82\xac" } 1 .. 300;
	run("SELECT id clipped$pad, $names FROM t LIMIT 1");
}
is( run("SELECT count(convert_to(query, 'WIN1252')) FROM query_booster.patterns()
		 WHERE query ~ 'clipped' AND octet_length(query) BETWEEN 2040 AND 2048"),
	2, 'long text is clipped between characters');

done_testing();
