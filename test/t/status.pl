# status() on a sound server and on ones that are set up wrongly.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;

my $node = start_node('main');

sub sql { my ($query) = @_; return $node->safe_psql('postgres', $query); }

sub status
{
	my ($name, $column) = @_;

	return sql("SELECT $column FROM query_booster.status() WHERE name = '$name'");
}

my $problems = 'SELECT name FROM query_booster.status() WHERE problem IS NOT NULL';

sql(<<~'SQL');
	CREATE ROLE alice;
	CREATE TABLE t AS SELECT g AS id, g % 5000 AS k FROM generate_series(1, 50000) g;
	VACUUM ANALYZE t;
	SQL
repeat($node, 5, sub { "SELECT count(*) FROM t WHERE k = $_[0]" });
run_cycle($node);

is(sql($problems), '', 'a sound server has no problem');
is(status('mode', 'value'), 'auto', 'mode');
is(status('optimizations_active', 'number'), 1, 'counts by state');
is(status('storage_used', 'number'),
	sql(q{SELECT pg_indexes_size('t')}), 'bytes used');
is(status('storage_budget', 'value'), '256 MB', 'budget');
is(status('last_cycle', 'abs(number - extract(epoch FROM now())) < 600'),
	't', 'times are seconds since 1970');
is(status('last_error', 'value IS NULL AND number IS NULL'), 't', 'no error yet');
is( sql(q{SET ROLE alice; SELECT sum(number) FROM query_booster.status()
		WHERE name IN ('optimizations_active', 'storage_used')}),
	0, "others' tables are not counted");
is(sql("SET track_counts = off; $problems"), 'track_counts', 'track_counts off');
is(sql("SET query_booster.storage_budget = '8kB'; $problems"),
	'storage_used', 'over budget');

my $manual = slurp_file('docs/operating.md');
my ($exporter) = $manual =~ /^ +query: \|\n((?: {4}.*\n)+)/m;
like(sql($exporter), qr/^optimizations_active\|1\|0$/m, "the manual's exporter query runs");
for my $name (split /\n/, sql(q{SELECT name FROM query_booster.status()
	WHERE name NOT LIKE 'optimizations%'}))
{
	like($manual, qr/`$name`/, "the manual has $name");
}

# A cycle cannot save its journal over a directory.
my $journal = $node->data_dir . '/query_booster/'
  . sql(q{SELECT oid FROM pg_database WHERE datname = 'postgres'}) . '.journal';
unlink $journal or die "could not remove $journal: $!";
mkdir $journal or die "could not create $journal: $!";
my $failed = $node->psql('postgres', 'CALL query_booster.run()');
isnt($failed, 0, 'a cycle fails');
like(status('last_error', 'value'), qr/could not .*"%s"/,
	'the last error is shown without its particulars');
is(sql($problems), 'last_error', '... as a problem');
rmdir $journal;
run_cycle($node);
is(sql($problems), '', '... until a cycle succeeds');

$node->append_conf('postgresql.conf', 'max_worker_processes = 0');
$node->restart;
is(sql($problems), 'launcher_running', 'no process for the launcher');

$node->append_conf('postgresql.conf', "shared_preload_libraries = ''");
$node->restart;
like(sql('SELECT * FROM query_booster.status()'),
	qr/^preloaded\|no\|0\|Add query_booster to shared_preload_libraries/,
	'without preloading it says what to set');

done_testing();
