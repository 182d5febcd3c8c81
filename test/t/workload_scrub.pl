# Files that version 0.1 wrote lose their secrets and nothing else, even before
# ALTER EXTENSION UPDATE.
use strict;
use warnings FATAL => 'all';

use File::Copy qw(copy);
use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;

my $samples = 'test/samples/leaky_v1';
my $node = start_node('main', extension => 0, conf => "query_booster.mode = off\nlog_statement = none");
my $folder = $node->data_dir . '/query_booster';

sub run { return $node->safe_psql('postgres', shift); }

sub marks_in
{
	my ($kind, @texts) = @_;
	my %marks = map { $_ => 1 } map { /${kind}_([a-z]+)/g } @texts;

	return join ' ', sort keys %marks;
}

sub on_disk { return marks_in(shift, map { slurp_file($_) } glob "$folder/*"); }

run(slurp_file("$samples/schema.sql"));
my $database = run("SELECT oid FROM pg_database WHERE datname = 'postgres'");

sub stop_and_plant
{
	$node->stop;
	mkdir $folder;
	for my $suffix ('', '.tmp', '.damaged')
	{
		copy("$samples/workload", "$folder/workload$suffix") or BAIL_OUT("copy: $!");
		for my $file (qw(findings journal))
		{
			copy("$samples/$file", "$folder/$database.$file$suffix") or BAIL_OUT("copy: $!");
		}
	}
	return;
}

stop_and_plant();
is( on_disk('SECRET'),
	'active advised banned comment e finding inserted parameter set unneeded',
	'the samples hold secrets');

$node->start;
is(on_disk('SECRET'), '', 'a start removes them, though tuning is off');
is(on_disk('PLAIN'), 'condition escaped finding parameter', 'and every other constant');
is(run('SELECT count(*) FROM query_booster.patterns()'), 7, 'the workload is whole');
is(run('SELECT count(*) FROM query_booster.findings()'), 3, 'so are the findings');

my $shown = run('SELECT query_booster.export_workload(); SELECT * FROM query_booster.findings()');
is(marks_in('SECRET', $shown), '', 'the functions of 0.1 show no secret');
is(marks_in('PLAIN', $shown), 'condition escaped finding parameter', 'but the other constants');
is( marks_in(
		'PLAIN', run(
			'CREATE ROLE monitor IN ROLE pg_monitor; SET ROLE monitor;
			 SELECT query_booster.export_workload(); SELECT * FROM query_booster.findings()')),
	'',
	'except to a role that may not read the tables');

my $history = 'SELECT at, id, state, reason FROM query_booster.history() LIMIT 16';
my $before = run($history);
is(scalar split(/\n/, $before), 16, 'the history is whole');

# Where a worker comes, it judges the definitions.  No one asks for these cycles.
my $is_scrubbed = "SELECT position('SECRET' IN pg_read_binary_file('query_booster/$database.journal')) = 0";
run('ALTER DATABASE postgres SET query_booster.mode = off');
stop_and_plant();
$node->append_conf('postgresql.conf', "query_booster.mode = recommend\nquery_booster.naptime = '200ms'");
$node->start;
wait_until($node, $is_scrubbed);
is(run($history), $before, 'a database that is switched off is scrubbed, and keeps its history');

run('ALTER DATABASE postgres RESET query_booster.mode');
stop_and_plant();
$node->start;
wait_until($node, $is_scrubbed);
is(on_disk('SECRET'), '', 'a cycle sees to the journal');
is(run($history), $before, 'which keeps its history');
is( run(q{SELECT id, ddl ~ 'cents' FROM query_booster.optimizations() WHERE state = 'banned' ORDER BY id}),
	"293338368|\n335531392|t", 'and its bans');
like(
	run('SELECT definition FROM query_booster.history() WHERE id = 293338368 LIMIT 1'),
	qr/\(key\)::text = \$1::text/,
	'history still says what an index was');
is(marks_in('SECRET', run('SELECT query_booster.report()'), slurp_file($node->logfile) =~ s/.*position.*//gr),
	'', 'neither a report nor the log has a secret');

my $objects = q{
	SELECT extversion, md5(string_agg(pg_get_functiondef(p.oid) || obj_description(p.oid), '' ORDER BY proname))
	FROM pg_extension JOIN pg_proc p ON pronamespace = extnamespace
	WHERE extname = 'query_booster' GROUP BY 1};
run('ALTER EXTENSION query_booster UPDATE; CREATE DATABASE fresh');
like(run($objects), qr/^0\.2\|/, 'the SQL objects can be updated');
is(run($objects), $node->safe_psql('fresh', "CREATE EXTENSION query_booster; $objects"),
	'to what a new database gets');

# Version 0.1 saved a function's variables as it does those of a block.
run(q{DO $$ DECLARE k text := 'SECRET_variable'; BEGIN PERFORM FROM logins WHERE token = k; END $$});
$node->stop;
is(marks_in('SECRET', slurp_file("$folder/workload")), 'variable', 'a file holds a variable');
open my $saved, '+<:raw', "$folder/workload" or BAIL_OUT("open: $!");
seek $saved, 4, 0;
print {$saved} pack 'N', 1;
close $saved or BAIL_OUT("close: $!");
$node->start;
is(marks_in('SECRET', slurp_file("$folder/workload")), '', 'which goes if the file has version 1');

$node->stop;
truncate "$folder/workload", 100 or BAIL_OUT("truncate: $!");
$node->start;
ok(!-e "$folder/workload.damaged", 'a workload file that cannot be read is not left lying');

done_testing();
