# Calls that raise an error are recorded, and the error is none the worse.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;
use Workload qw(:all);

my $node = start_node('main', conf => 'query_booster.max_statements = 128');

sub run { return $node->safe_psql('postgres', shift); }

# The errors that a script raises.
sub errors_of
{
	my (undef, undef, $errors) = $node->psql('postgres', shift, on_error_stop => 0);
	return $errors;
}

sub failures
{
	my ($text) = @_;
	my $document = export_document($node);
	my @failures = grep { $_->{query} =~ $text && $_->{failure} }
	  map { @{ $_ // [] } } @$document{qw(statements failed_statements)};
	return @failures;
}

sub code_of
{
	return join ',', map { $_->{failure}{sqlstate} } failures(shift);
}

run(<<'SQL');
CREATE TABLE t (id int PRIMARY KEY, a int, s text);
INSERT INTO t SELECT i, i % 10, CASE i WHEN 7 THEN 'x' ELSE '1' END FROM generate_series(1, 1000) i;
CREATE TABLE parted (id int, s text) PARTITION BY HASH (id);
CREATE TABLE part PARTITION OF parted FOR VALUES WITH (MODULUS 1, REMAINDER 0);
INSERT INTO parted VALUES (1, 'x');
CREATE FUNCTION raises(code text) RETURNS bool LANGUAGE plpgsql SET search_path = elsewhere
AS $$ BEGIN RAISE 'raised' USING ERRCODE = code; END $$;
CREATE FUNCTION warns() RETURNS bool LANGUAGE plpgsql
AS $$ BEGIN RAISE WARNING 'warned' USING ERRCODE = '22012'; RETURN true; END $$;
CREATE FUNCTION handles(s text) RETURNS int LANGUAGE plpgsql
AS $$ BEGIN RETURN s::int; EXCEPTION WHEN invalid_text_representation THEN RETURN 0; END $$;
CREATE FUNCTION handles_other(s text) RETURNS int LANGUAGE plpgsql
AS $$ BEGIN RETURN s::int; EXCEPTION WHEN no_data_found THEN RETURN 0; END $$;
CREATE FUNCTION descends() RETURNS int LANGUAGE plpgsql
AS $$ BEGIN RETURN (SELECT descends() deep FROM t WHERE id = 1); END $$;
ANALYZE;
SQL

like(errors_of('SELECT s::int first FROM t WHERE id = 7'),
	qr/ERROR:  invalid input syntax for type integer: "x"$/, 'the error is unchanged');
my ($s) = failures(qr/first/);
is( "$s->{calls} $s->{failure}{sqlstate} " . filters($s) . " $s->{failure}{exemplars}[0]{text}",
	'0 22P02 t(id:point) SELECT s::int first FROM t WHERE id = 7',
	'a first call that fails is recorded, with its table and its constants');
is(errors_of('SELECT query_booster.report(); SELECT * FROM query_booster.patterns()'),
	'', 'a statement with no calls can be listed');

errors_of('PREPARE p AS SELECT s::int unsampled FROM t WHERE id = $1;'
	  . join('', map { 'EXECUTE p (' . (10 + $_ % 900) . ');' } 1 .. 3000)
	  . 'EXECUTE p (7);'
	  . join('', map { "EXECUTE p ($_);" } 10 .. 900));
($s) = failures(qr/unsampled/);
is_deeply(
	[ scalar @{ $s->{exemplars} }, param_values($s->{failure}{exemplars}[0]) ],
	[ 5, [7] ],
	'one failure among thousands of quick calls is kept beside the other exemplars');

like(
	errors_of(
		'SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0;
		 SET parallel_leader_participation = off; SELECT sum(s::int) in_worker FROM t'),
	qr/parallel worker/,
	'a parallel worker raises an error');
is(code_of(qr/in_worker/), '22P02', 'which is recorded');

errors_of(<<'SQL');
BEGIN; DECLARE c CURSOR FOR SELECT s::int in_cursor FROM t; FETCH 2 c; FETCH ALL c; ROLLBACK;
WITH late AS (DELETE FROM t WHERE s::int = 2) SELECT 1 in_finish;
SELECT s::int in_partition FROM part;
DO 'BEGIN PERFORM s::int in_block FROM t; EXCEPTION WHEN others THEN NULL; END';
SELECT handles_other(s) rethrown FROM t;
SELECT handles(s) handled FROM t;
SELECT warns() warned FROM t LIMIT 1;
SELECT descends();
SQL
is(code_of(qr/\b$_\b/), '22P02', "recorded: $_")
  for qw(in_cursor in_finish in_partition in_block rethrown);
is(filters(failures(qr/in_partition/)), 'parted()', 'under the root of a partition');
is(code_of(qr/\b$_\b/), '', "not a failure: $_") for qw(handled warned);
is(code_of(qr/deep/), '54001', 'the end of the stack');

# Printing this variable takes more stack than a few levels give back.
run(<<'SQL');
CREATE FUNCTION carries(q tsquery) RETURNS int LANGUAGE plpgsql
AS $$ BEGIN RETURN (SELECT carries(q) laden FROM t WHERE id = 1); END $$;
CREATE FUNCTION turns_back(q tsquery) RETURNS int LANGUAGE plpgsql AS $$
DECLARE depth int;
BEGIN
	BEGIN
		depth := turns_back(q);
	EXCEPTION WHEN statement_too_complex THEN
		RETURN 0;
	END;
	IF depth = 20 THEN
		BEGIN
			PERFORM FROM t WHERE id = 1 AND q IS NOT NULL;
		EXCEPTION WHEN statement_too_complex THEN
			RAISE 'recording raised';
		END;
	END IF;
	RETURN depth + 1;
END $$;
SQL
my $nested = q{(repeat('a|', 1000) || 'a')::tsquery};
like(errors_of("SELECT carries($nested)"),
	qr/ERROR:  stack depth limit exceeded/, 'recording adds no error to that one');
is(code_of(qr/laden/), '54001', 'which is recorded further up');
is(errors_of("SELECT turns_back($nested)"), '', 'nor one to a call that works near the end of the stack');

my %recorded = (
	P0001 => 1, XX000 => 1, 53100 => 1, 42501 => 1,
	53200 => 0, 40001 => 0, '40P01' => 0, '55P03' => 0);
for my $code (sort keys %recorded)
{
	like(errors_of("SELECT raises('$code') code_$code FROM t"), qr/ERROR:  raised/, "$code passes");
	is(code_of(qr/code_$code/), $recorded{$code} ? $code : '', 'and is recorded if it should be');
}
errors_of(
	"SELECT raises('53200') known FROM t WHERE id = 0; SELECT raises('53200') known FROM t WHERE id = 1");
is(code_of(qr/known/), '53200', 'a known statement is marked even without memory');

# Failures reach a primary from its standby, but not the disk.
my $document = export_document($node);
$node->restart;
is(scalar failures(qr/./), 0, 'a restart forgets failures');
run('CALL query_booster.reset()');
$_->{origin} = '1' x 16 for $document, map { @$_ } @$document{qw(statements failed_statements)};
import_document($node, $document);
is(code_of(qr/\b(first|unsampled)\b/), '22P02,22P02', 'an import carries them');

run('CALL query_booster.reset()');
errors_of('INSERT INTO t VALUES (1); INSERT INTO t VALUES (2), (3); UPDATE t shifted SET id = id + 1');
is(code_of(qr/./), '23505', 'of violated constraints, only those that a plan may cause');

run('CALL query_booster.reset()');
repeat($node, 128, sub { "SET query_booster.sample_rate = 1; SELECT 1 valued_$_[0] FROM t" });
errors_of(join ';', map { "UPDATE t flood_$_ SET id = 1 WHERE id = 2" } 1 .. 300);
is(scalar statements($node, qr/valued/), 128, 'a flood of them evicts nothing');
errors_of(join ';', map { "SELECT s::int flood_$_ FROM t" } 1 .. 300);
is(scalar statements($node, qr/valued/), 126, 'other errors get two places in a full bucket');
is(code_of(qr/flood_300/), '22P02', 'for the latest');

# A failure alone is news.
set_config($node, 'query_booster.naptime' => '200ms', 'query_booster.max_duty' => 1);
my $last = "(SELECT value FROM query_booster.status() WHERE name = 'last_cycle')";
run('CALL query_booster.run()');
for my $round (1, 2)
{
	my $before = run("SELECT $last");

	errors_of('SELECT s::int news FROM t');
	wait_until($node, "SELECT $last IS DISTINCT FROM '$before'");
}
pass('which wakes a cycle');

done_testing();
