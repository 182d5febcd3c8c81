# Background cycles: where and when they run, and what keeps them away.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;

my $node = start_node('main', conf => "query_booster.naptime = '100ms'");

sub sql
{
	my ($query, $database) = @_;

	return $node->safe_psql($database // 'postgres', $query);
}

sub status
{
	my ($name, $column) = @_;

	return sql("SELECT $column FROM query_booster.status() WHERE name = '$name'");
}

# Enough calls that the time they waste pays for a build, on a fast machine too.
sub send_traffic
{
	my ($database) = @_;

	repeat($node, 200, sub { "SELECT count(*) FROM t WHERE k = $_[0]" },
		dbname => $database);
	return;
}

sub copy_database
{
	my ($name, $options) = @_;

	sql("CREATE DATABASE $name TEMPLATE model STRATEGY file_copy " . ($options // ''));
	return;
}

my $tuned = q{SELECT count(*) = 1 FROM query_booster.optimizations() WHERE state = 'active'};
my $workers = q{FROM pg_stat_activity WHERE backend_type = 'query_booster worker'};

sub gets_tuned
{
	my ($database, $name) = @_;

	return ok($node->poll_query_until($database, $tuned), $name);
}

# Leaves a background worker waiting in mid-build in a new database.
sub hold_worker_in
{
	my ($database) = @_;

	copy_database($database);
	stop_at($node, 'build_locked');
	send_traffic($database);
	return wait_for_stop_point($node, 'build_locked');
}

sql('CREATE DATABASE model IS_TEMPLATE true');
sql(<<~'SQL', 'model');
	CREATE EXTENSION query_booster;
	CREATE TABLE t AS SELECT g AS id, g % 5000 AS k FROM generate_series(1, 25000) g;
	VACUUM ANALYZE t;
	SQL
send_traffic('model');

my @databases = map { "db$_" } 1 .. 9;
copy_database($_) for @databases;
stop_at($node, 'build_start');
send_traffic($_) for @databases;
wait_until($node, "SELECT count(*) >= 2 $workers AND query = 'building'");
is(sql("SELECT pg_sleep(0.3); SELECT count(*), count(DISTINCT datid) $workers"),
	"\n2|2", 'two workers at most, in different databases');
resume($node);
gets_tuned($_, "$_ is tuned, though there are more databases than processes")
  for @databases;
is(sql($tuned, 'model'), 'f', 'a template is left alone');

my $oid = sql(q{SELECT oid FROM pg_database WHERE datname = 'db1'});
my $files = $node->data_dir . "/*/$oid.*";
ok(scalar(() = glob $files), 'a database has state files');
sql("DROP DATABASE $_") for @databases;
wait_until($node, qq{SELECT count(*) = 0 FROM pg_ls_dir('query_booster') f
	WHERE f LIKE '$oid.%'});
is(scalar(() = glob $files), 0, '... which go with it');

# What a database's owner may set must not steer a superuser's session.
sql('CREATE ROLE owner');
copy_database('hostile', 'OWNER owner');
sql("SET ROLE owner; ALTER DATABASE hostile SET $_")
  for 'role = owner', 'default_transaction_read_only = on',
  'default_transaction_isolation = serializable', 'exit_on_error = on',
  'search_path = public, pg_catalog', 'client_encoding = LATIN1',
  'standard_conforming_strings = off', 'quote_all_identifiers = on';
{
	local $ENV{PGOPTIONS} = '-c role=none';
	send_traffic('hostile');
	gets_tuned('hostile', "the owner's settings do not reach the worker");
}
sql('DROP DATABASE hostile');

my $worker = hold_worker_in('busy');
is(sql("SELECT application_name, datname $workers AND pid = $worker"),
	'query_booster|busy', 'the worker names itself');
sql('CALL query_booster.reset()', 'busy');
ok($node->poll_query_until('postgres', "SELECT count(*) = 0 $workers AND pid = $worker"),
	"a person's call goes before a background cycle");

for my $command (
	'ALTER DATABASE %s RENAME TO renamed',
	'CREATE DATABASE copied TEMPLATE %s',
	'DROP DATABASE %s')
{
	my $database = lc 'before_' . substr $command, 0, 4;

	hold_worker_in($database);
	is($node->psql('postgres', sprintf $command, $database), 0,
		"works with the worker connected: $command");
	sql("DROP DATABASE IF EXISTS $_") for $database, qw(renamed copied);
}

hold_worker_in('halted');
set_config($node, 'query_booster.paused' => 'on');
ok($node->poll_query_until('postgres', "SELECT count(*) = 0 $workers"),
	'pausing stops the work in progress');
like(status('paused', 'problem'), qr/Nothing is tuned/, 'status() says so');
resume($node);
my $started = status('workers_started', 'number');
send_traffic('halted');
sql('SELECT pg_sleep(0.5)');
is(status('workers_started', 'number'), $started, 'and no worker starts');
set_config($node, 'query_booster.paused' => 'off');
gets_tuned('halted', 'the work goes on afterwards');
sql('DROP DATABASE halted');

# A thousandth of the time allows 1.8 seconds of work at once.  The worker is
# in place first, or the visits that lead there could use them up.
hold_worker_in('greedy');
set_config($node, 'query_booster.max_duty' => 0.001);
wait_until($node, q{SELECT number < -0.5 FROM query_booster.status()
	WHERE name = 'duty_allowance'});
resume($node);
wait_until($node, "SELECT count(*) = 0 $workers");
copy_database('patient');
$started = status('workers_started', 'number');
send_traffic('patient');
sql('SELECT pg_sleep(0.5)');
is(status('workers_started', 'number'), $started, 'no cycle starts past max_duty');
set_config($node, 'query_booster.max_duty' => 1);
gets_tuned('patient', '... until the debt is paid');
sql("DROP DATABASE $_") for qw(greedy patient busy);

# The first visit is the only one that an idle database gets.  A crash zeroes
# the counters, so that they show when that visit has been made.
$node->stop('immediate');
$node->start;
my $watcher = $node->background_psql('template1');
my $sessions = q{SELECT xact_commit FROM pg_stat_database WHERE datname = 'postgres'};
wait_until($node, $_, dbname => 'template1')
  for "SELECT ($sessions) > 0", "SELECT count(*) = 0 $workers";
my $count = $watcher->query_safe($sessions);
$watcher->query_safe('SELECT pg_sleep(1)');
is($watcher->query_safe($sessions), $count, 'an idle database is not visited');
$watcher->quit;

# The logical replication launcher and ours take both processes.
$node->append_conf('postgresql.conf', 'max_worker_processes = 2');
my $offset = -s $node->logfile;
$node->restart;
wait_until($node, q{SELECT problem ~ 'Raise max_worker_processes, which is 2'
	FROM query_booster.status() WHERE name = 'worker_slot_free'});
my (undef, undef, $error) = $node->psql('postgres', 'CALL query_booster.run()');
like($error, qr/could not start.*max_worker_processes/s, 'a call says that no process is free');
is(scalar(() = slurp_file($node->logfile, $offset) =~ /could not start a worker/g),
	1, 'the launcher says it once');

done_testing();
