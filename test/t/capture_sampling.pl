# With default settings, sampling loses nothing that matters.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;
use Workload qw(:all);

my $node = start_node('main', conf => 'fsync = off');

sub run { return $node->safe_psql('postgres', shift); }

sub near
{
	my ($got, $expected, $tolerance, $name) = @_;

	return ok(abs($got / $expected - 1) <= $tolerance, "$name: $got");
}

run(<<'SQL');
CREATE TABLE t AS SELECT i AS id, i % 10 AS a FROM generate_series(1, 10000) i;
CREATE UNIQUE INDEX ON t (id);
CREATE TABLE log (id int);
CREATE TABLE big AS SELECT i AS id FROM generate_series(1, 120000) i;
ANALYZE;
SQL

run("SELECT count(*) fresh FROM t WHERE a = $_") for 1 .. 3;
is( run("SELECT calls, rows_scanned, rows_kept, filter_columns
		 FROM query_booster.patterns() WHERE query ~ 'fresh'"),
	'3|10000|1000|{a}',
	'three calls in three connections');

repeat($node, 12, sub {"UPDATE t dozen SET a = a WHERE id = $_[0]"});
my $s = statement($node, qr/dozen/);
is("$s->{calls} $s->{writes}[0]{rows_updated} " . @{ $s->{exemplars} },
	'12 12 5', 'a dozen quick writes');

run(<<'SQL');
DO $$ BEGIN
	FOR i IN 1 .. 20000 LOOP
		INSERT INTO log AS many VALUES (i);
		PERFORM a frequent FROM t WHERE id = i;
		IF i = 15000 THEN DELETE FROM log rare WHERE id = 0; END IF;
	END LOOP;
END $$
SQL
near(statement($node, qr/many/)->{writes}[0]{rows_inserted}, 20000, 0.1, 'quick inserts');
$s = statement($node, qr/frequent/);
near($s->{calls}, 20000, 0.1, 'quick reads');
near($s->{patterns}[0]{rows_kept}, 10000, 0.1, 'their rows');
is(statement($node, qr/rare/)->{calls}, 1, 'a rare statement among them');

# These two have one plan, so that they are sampled together.
run(<<'SQL');
DO $$ BEGIN
	FOR i IN 1 .. 200000 LOOP
		PERFORM a odd FROM t WHERE id = 1;
		PERFORM a even FROM t WHERE id = 2;
	END LOOP;
END $$
SQL
near(statement($node, qr/$_/)->{calls}, 200000, 0.15, "alternating, $_") for qw(odd even);

# Once a statement is known to be frequent, a new session samples it at once.
# A total's deviation is then about 200 calls, so one in 500 is exact by luck.
# These have three plans, so that they are sampled apart.
my $bursts = <<'SQL';
DO $$ BEGIN
	FOR i IN 1 .. 30 LOOP
		PERFORM a brief_1 FROM t WHERE id = i;
		PERFORM a, a brief_2 FROM t WHERE id = i;
		PERFORM a, a, a brief_3 FROM t WHERE id = i;
	END LOOP;
END $$
SQL
$node->pgbench('-n -C -t 1000', 0, [], [], 'short sessions', { burst => $bursts =~ s/\s+/ /gr });
my @totals = map { statement($node, qr/brief_$_/)->{calls} } 1 .. 3;
near($_, 30_000, 0.1, 'their calls') for @totals;
isnt("@totals", '30000 30000 30000', 'of which not each is recorded');
repeat($node, 30, sub { "SELECT a seldom FROM t WHERE id = $_[0]" });
is(statement($node, qr/seldom/)->{calls}, 30, 'a rare one with the same plan is counted exactly');

run(<<'SQL');
SET query_booster.sample_rate = 0.00001;
DO $$ BEGIN
	FOR i IN 1 .. 50000 LOOP PERFORM pg_sleep(0) warm FROM t WHERE id = 1; END LOOP;
	FOR i IN 1 .. 4 LOOP PERFORM pg_sleep(0.02) sleepy FROM t WHERE id = 1; END LOOP;
END $$
SQL
$s = statement($node, qr/sleepy/);
is($s->{calls}, 4, 'slow calls of a cheap plan are all recorded');
cmp_ok($s->{patterns}[0]{calls}, '>=', 3, 'and counted from the second on');

# The last call is not sampled, and is cancelled inside the function.
run(<<'SQL');
CREATE ROLE alice;
GRANT SELECT ON t TO alice;
CREATE FUNCTION nap(seconds int) RETURNS int LANGUAGE plpgsql SECURITY DEFINER
AS $$ BEGIN
	IF seconds > 0 THEN PERFORM pg_cancel_backend(pg_backend_pid()), pg_sleep(seconds); END IF;
	RETURN 0;
END $$;
SQL
$node->psql('postgres', "SET ROLE alice;" . ("SELECT nap(0) napping FROM t WHERE id = 1;" x 3000) .
	"SELECT nap(600) napping FROM t WHERE id = 1");
$s = statement($node, qr/napping/);
is("$s->{role} $s->{cancelled_calls}", 'alice 1', 'a cancelled call keeps its own role');

repeat($node, 10, 'SELECT count(*) large FROM big');
$s = statement($node, qr/large/);
is("$s->{calls} $s->{patterns}[0]{calls}", '10 3', 'a large statement is spared counting once known');

repeat($node, 5, 'SELECT id tuned FROM big WHERE id = 1');
my $before = statement($node, qr/tuned/);
run('CREATE INDEX ON big (id)');
repeat($node, 20, 'SELECT id tuned FROM big WHERE id = 1');
$s = statement($node, qr/tuned/);
is($s->{calls}, 25, 'a statement that has become cheap is still counted');
cmp_ok($s->{last_seen}, '>', $before->{last_seen}, 'and seen');
cmp_ok($s->{recent_buffers}, '<', $before->{recent_buffers} / 10, 'and its recent figures follow');

done_testing();
