# Reads that go only to a standby are tuned by the primary.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;

my $primary = start_node('primary', init => [ allows_streaming => 1 ],
	conf => "query_booster.naptime = '200ms'\nquery_booster.max_duty = 1");

sub sql { my ($query) = @_; return $primary->safe_psql('postgres', $query); }

sub error_of
{
	my ($node, $script) = @_;
	my (undef, undef, $error) = $node->psql('postgres', $script);

	return $error;
}

sub declare
{
	my ($name, $node, $user) = @_;
	my ($host, $port) = ($node->host, $node->port);

	sql(<<~"SQL");
		CREATE SERVER $name FOREIGN DATA WRAPPER query_booster_standby
			OPTIONS (host '$host', port '$port');
		CREATE USER MAPPING FOR CURRENT_USER SERVER $name OPTIONS (user '$user');
		SQL
	return;
}

sub shows
{
	my ($server, $pattern, $name) = @_;

	return ok($primary->poll_query_until('postgres',
		"SELECT concat_ws(': ', value, problem) ~ '$pattern'
		FROM query_booster.status() WHERE name = 'standby $server'"), $name);
}

sub state_of
{
	my ($table) = @_;

	return "(SELECT string_agg(DISTINCT state, ',') FROM query_booster.optimizations()
		WHERE table_name = '$table'::regclass)";
}

sql(<<~'SQL');
	CREATE FOREIGN DATA WRAPPER query_booster_standby
		VALIDATOR query_booster.standby_validator;
	CREATE ROLE puller LOGIN IN ROLE pg_read_all_stats;
	CREATE ROLE alice LOGIN;
	CREATE TABLE t AS SELECT g AS id, g % 5000 AS k FROM generate_series(1, 25000) g;
	CREATE TABLE unwanted AS TABLE t;
	CREATE TABLE later AS TABLE t;
	VACUUM ANALYZE;
	SQL
$primary->backup('backup');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($primary, 'backup', has_streaming => 1);
$standby->append_conf('postgresql.conf', 'max_standby_streaming_delay = 2s');
$standby->start;

sub read_from
{
	my ($table) = @_;

	repeat($standby, 200, sub { "SELECT count(*) FROM $table WHERE k = $_[0]" });
	return;
}

my $server = 'CREATE SERVER s FOREIGN DATA WRAPPER query_booster_standby';
like(error_of($primary, "$server OPTIONS (hots 'x')"),
	qr/invalid option "hots"/, 'a misspelt option is refused');
like(error_of($primary, "$server OPTIONS (password 'x')"),
	qr/belongs in the user mapping/, 'a password stays out of public view');
like(error_of($primary, "$server OPTIONS (replication 'on')"),
	qr/invalid option/, 'so is one that changes the protocol');
like(error_of($primary, "SET ROLE alice; $server"),
	qr/permission denied/, 'declaring a standby needs the right');
like(error_of($standby, 'CALL query_booster.run()'),
	qr/on a standby.*primary/s, 'calls belong on the primary');

declare('replica', $standby, 'puller');
shows('replica', '^pulled$', 'an idle primary notices a new standby');
like(error_of($primary, 'CREATE FOREIGN TABLE f () SERVER replica'),
	qr/cannot create a foreign table/, 'the server has no tables');

read_from($_) for qw(t unwanted);
shows('replica', '^pulled: 2 of its statements cannot be tuned.*Grant it pg_read_all_data',
	'status() says when the role may not read the tables');
like(run_cycle($primary), qr/standby "replica" withholds the constants/, 'and so does run()');
sql('GRANT pg_read_all_data TO puller');
shows('replica', '^pulled$', 'the grant is all it takes');
wait_until($primary, 'SELECT ' . state_of($_) . " = 'active'") for qw(t unwanted);
$primary->wait_for_catchup($standby);
like($standby->safe_psql('postgres', 'EXPLAIN SELECT count(*) FROM t WHERE k = 1'),
	qr/using qb_/, 'reads on the standby alone get an index');

# Both are unused on the primary, so one's expiry shows that the other was due.
sql(q{CREATE TABLE idle AS TABLE t; VACUUM ANALYZE idle});
repeat($primary, 200, sub { "SELECT count(*) FROM idle WHERE k = $_[0]" });
wait_until($primary, 'SELECT ' . state_of('idle') . " = 'active'");
sql(q{SELECT format('CALL query_booster.ban(%s)', id) FROM query_booster.optimizations()
	WHERE table_name = 'unwanted'::regclass \gexec});
read_from('t');
set_config($primary, 'query_booster.expire_after' => '6s');
my $give_up = time + $PostgreSQL::Test::Utils::timeout_default;
read_from('t') while sql('SELECT ' . state_of('idle')) eq 'active' && time < $give_up;
is(sql('SELECT ' . state_of('idle')), 'expired', 'an index that nobody uses expires');
is(sql(q{SELECT count(*) FROM query_booster.history()
	WHERE table_name = 't'::regclass AND state IN ('expired', 'banned')}),
	0, 'one that the standby uses does not');
is($standby->safe_psql('postgres', 'SELECT sum(conflicts) FROM pg_stat_database'),
	0, 'no query on the standby was cancelled');

$standby->stop;
shows('replica', '^failing: Could not pull', 'a standby that is down shows in status()');
set_config($primary, 'query_booster.expire_after' => '1s');
sql('SELECT pg_sleep(1.1)');
like(run_cycle($primary), qr/could not pull from standby "replica"/, 'run() goes on');
is(sql('SELECT ' . state_of('t')), 'active', 'nothing expires meanwhile');
set_config($primary, 'query_booster.expire_after' => '1h');
$standby->start;
shows('replica', '^pulled$', 'it is used again when it is back');

my ($postmaster) = slurp_file($standby->data_dir . '/postmaster.pid') =~ /^(\d+)/;
kill 'STOP', $postmaster;
shows('replica', 'did not answer in time', 'a silent standby is given up on');
kill 'CONT', $postmaster;
run_cycle($primary);
shows('replica', '^pulled$', 'run() asks it again at once');

my $stranger = start_node('stranger', extension => 0);
$stranger->safe_psql('postgres', 'CREATE ROLE puller LOGIN');
declare('stranger', $stranger, 'puller');
shows('stranger', 'not a physical copy', 'another cluster is refused');
declare('blind', $standby, 'alice');
shows('blind', 'lacks pg_read_all_stats', 'so is a role that would see too little');
sql('DROP USER MAPPING FOR CURRENT_USER SERVER blind; ALTER SERVER blind VERSION NULL');
shows('blind', 'user mapping not found', '... a missing mapping');
sql('ALTER SERVER blind OWNER TO alice');
shows('blind', '^ignored', '... and a server that no superuser owns');
is(sql(q{SET ROLE alice; SELECT count(*) FROM query_booster.status() WHERE name LIKE 'standby %'}),
	0, 'the reasons are not for everyone');
sql('DROP SERVER stranger, blind CASCADE');

my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump.sql';
$primary->command_ok([ 'pg_dump', '-s', '-f', $dump, 'postgres' ], 'dump');
$stranger->safe_psql('postgres', slurp_file($dump));
ok($stranger->safe_psql('postgres', q{SELECT 1 FROM pg_user_mappings WHERE srvname = 'replica'}),
	'a standby is dumped and restored');
run_cycle($stranger);
like($stranger->safe_psql('postgres',
		q{SELECT problem FROM query_booster.status() WHERE name = 'standby replica'}),
	qr/not a physical copy/, '... but the copy does not pull from it');
$stranger->stop;

$primary->wait_for_catchup($standby);
$primary->stop;
$standby->promote;
read_from($_) for qw(unwanted later);
ok($standby->poll_query_until('postgres', 'SELECT ' . state_of('later') . " = 'active'"),
	'after promotion the standby tunes by itself');
is($standby->safe_psql('postgres', 'SELECT ' . state_of('t') . ', ' . state_of('unwanted')),
	'active|banned', '... and knows the indexes and the bans');
is($standby->safe_psql('postgres',
		q{SELECT value, problem FROM query_booster.status() WHERE name = 'standby replica'}),
	'is the primary|', '... and that the server it finds declared is itself');

done_testing();
