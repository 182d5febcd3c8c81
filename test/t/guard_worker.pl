# Users' statements succeed while the worker is in the middle of a build.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;

my $node = start_node('main', conf => 'allow_in_place_tablespaces = on');
my $databases = 0;

# Make a database whose worker will want to index p1 (a).
sub create_database
{
	my ($calls) = @_;
	my $dbname = 'db' . ++$databases;

	$node->safe_psql('postgres', "CREATE DATABASE $dbname");
	$node->safe_psql(
		$dbname, q{
		CREATE EXTENSION query_booster;
		CREATE TABLE p (k int, a varchar(20), b int) PARTITION BY LIST (k);
		CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1);
		INSERT INTO p SELECT 1, n, n FROM generate_series(1, 30000) n;
		VACUUM ANALYZE p});
	repeat($node, $calls, sub { "SELECT b FROM p WHERE a = '$_[0]'" },
		dbname => $dbname);
	return $dbname;
}

# Returns the database's name, and the session that waits in run().
sub start_build
{
	my ($point) = @_;
	my $dbname = create_database(8);
	my $caller = $node->background_psql($dbname, on_error_stop => 0);

	stop_at($node, $point);
	$caller->query_until(qr/calling/,
		"\\echo calling\nCALL query_booster.run();\n");
	wait_for_stop_point($node, $point);
	return ($dbname, $caller);
}

sub succeeds
{
	my ($dbname, $sql, $name) = @_;
	my ($status, undef, $errors) =
	  $node->psql($dbname, "SET lock_timeout = '30s'; $sql");

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is($status, 0, $name // $sql) || diag $errors;
}

my $unfinished = q{
	SELECT count(*) FROM pg_index
	WHERE NOT indisvalid OR obj_description(indexrelid) LIKE '% trial %'};
my $long = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 200) n)";
my $widen = 'ALTER TABLE p ALTER a TYPE text';

# At build_uncommitted the table is locked and the index is invalid.
for my $case (
	[ build_start       => $widen, "INSERT INTO p VALUES (1, $long)" ],
	[ build_uncommitted => $widen, "INSERT INTO p VALUES (1, $long)" ],
	[ build_uncommitted => 'ALTER TABLE p DROP a' ],
	[ build_uncommitted => 'TRUNCATE p' ],
	[ build_uncommitted => 'ALTER TABLE p RENAME a TO z' ],
	[ build_uncommitted => 'ALTER TABLE p DETACH PARTITION p1' ],
	[ build_uncommitted => 'CREATE INDEX ON p (a); CREATE INDEX ON p (a) INCLUDE (b)' ],
	[ build_start       => 'DROP TABLE p' ],
	[ build_locked      => 'DROP TABLE p' ])
{
	my ($point, $migration, $write) = @$case;
	my ($dbname, $caller) = start_build($point);

	succeeds($dbname, $migration, "$point: $migration");
	resume($node);
	$caller->quit;
	run_cycle($node, dbname => $dbname);
	succeeds($dbname, $write, 'and then a long value fits') if $write;
	is($node->safe_psql($dbname, $unfinished), 0, 'nothing is left unfinished');
}

for my $point (qw(build_uncommitted build_committed))
{
	my ($dbname, $caller) = start_build($point);

	succeeds($dbname, 'DROP EXTENSION query_booster', "$point: DROP EXTENSION");
	$caller->quit;
	resume($node);
	is($node->safe_psql($dbname, $unfinished), 0, 'nothing hidden stays');
}

# For these, nobody but the worker may be connected: let it start by itself.
$node->stop;
$node = start_node('background',
	conf => "allow_in_place_tablespaces = on\nquery_booster.naptime = '1s'");
$node->safe_psql('postgres',
	"CREATE TABLESPACE side LOCATION ''; CREATE ROLE stranger CREATEDB");

for my $template (
	'CREATE DATABASE copy TEMPLATE %s',
	'ALTER DATABASE %s RENAME TO renamed',
	'ALTER DATABASE %s SET TABLESPACE side',
	'DROP DATABASE %s')
{
	stop_at($node, 'build_uncommitted');
	my $dbname = create_database(150);
	my $statement = sprintf $template, $dbname;
	my $oid = $node->safe_psql('postgres',
		"SELECT oid FROM pg_database WHERE datname = '$dbname'");

	my $worker = wait_for_stop_point($node, 'build_uncommitted');

	isnt($node->psql('postgres', "SET ROLE stranger; $statement"), 0,
		'a stranger is refused');
	is($node->safe_psql('postgres', "SELECT count(*) FROM pg_stat_activity WHERE pid = $worker"), 1,
		'and does not disturb the worker');

	my @files = glob $node->data_dir . "/query_booster/$oid.*";
	succeeds('postgres', $statement);
	ok(@files && !grep({ -e } @files), 'a dropped database leaves no files')
	  if $statement =~ /^DROP/;
	$node->safe_psql('postgres', "DROP DATABASE IF EXISTS $_")
	  for $dbname, qw(copy renamed);
}

done_testing();
