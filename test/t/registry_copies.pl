# Our objects and bans stay known through dump, failover and replication.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use QueryBooster       qw(:all);
use QueryBoosterOrders qw(:all);
use Test::More;

my $primary = start_node('primary', init => [ allows_streaming => 'logical' ]);
my $listing = q{
	SELECT id, table_name, kind, state, ddl, round(before_ms::numeric, 1) > 0
	FROM query_booster.optimizations() WHERE state IN ('active', 'banned')
	ORDER BY id};

create_orders($primary);
$primary->safe_psql('postgres', 'CREATE PUBLICATION everything FOR ALL TABLES');

my $subscriber = start_node(
	'subscriber',
	conf => "shared_preload_libraries = ''",
	extension => 0);
my $source = $primary->connstr('postgres');
$subscriber->safe_psql(
	'postgres', qq{
	CREATE TABLE orders (id int, customer int, product int, shop int, note char(60));
	CREATE SUBSCRIPTION everything CONNECTION \$\$$source\$\$
	PUBLICATION everything WITH (copy_data = false)});

# The backup takes along a journal in which this index is still active.
my $banned = tune_column($primary, 'customer');
$primary->backup('backup');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($primary, 'backup', has_streaming => 1);
$standby->start;

my $active = tune_column($primary, 'product');
$primary->safe_psql('postgres', "CALL query_booster.ban($banned)");

$primary->safe_psql('postgres', 'INSERT INTO orders (id) VALUES (-1)');
ok( $subscriber->poll_query_until(
		'postgres', 'SELECT count(*) = 1 FROM orders'),
	'a subscriber without the extension keeps up with all tables');
$subscriber->safe_psql('postgres', 'DROP SUBSCRIPTION everything');
$subscriber->stop;

# The copy knows what the original did, and carries on from there.
sub check_copy
{
	my ($copy, $table, $what) = @_;

	is( $copy->safe_psql('postgres', $listing),
		$primary->safe_psql('postgres', $listing),
		"$what lists the same optimizations");
	send_lookups($copy, $_, $table) for qw(customer product shop);
	run_cycle($copy);
	is( $copy->safe_psql(
			'postgres', q{
			SELECT string_agg(substring(indexdef, '\(\w+\)'), ' ' ORDER BY indexdef)
			FROM pg_indexes WHERE indexname LIKE 'qb\_%'}),
		'(product) (shop)',
		'it goes on tuning, and the ban holds');
	$copy->safe_psql('postgres', "CALL query_booster.revert($active)");
	is( $copy->safe_psql(
			'postgres',
			"SELECT count(*) FROM pg_indexes WHERE indexname LIKE 'qb%product%'"),
		0,
		'it can undo what the original built');
	return;
}

# The rename reaches the standby before the ledger has heard of it.
$primary->safe_psql('postgres', 'ALTER TABLE orders RENAME TO sales');
$primary->wait_for_catchup($standby);
is(state_of($standby, $banned), 'banned', 'a standby knows of a ban');
$standby->promote;
check_copy($standby, 'sales', 'a promoted standby');
$standby->stop;

run_cycle($primary);
my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
command_ok([ 'pg_dump', '-Fd', '-j2', '-f', $dump, '-d', $source ],
	'a parallel dump succeeds');

my $restored = start_node(
	'restored',
	conf => "shared_preload_libraries = ''",
	extension => 0);
$restored->safe_psql('postgres', 'CREATE TABLE shifts_the_oids (a text)');
command_ok(
	[
		'pg_restore', '--exit-on-error', '-j2', '-d',
		$restored->connstr('postgres'), $dump
	],
	'so does a parallel restore onto a server that has not preloaded');
$restored->append_conf('postgresql.conf',
	'shared_preload_libraries = query_booster');
$restored->restart;
$restored->safe_psql('postgres', 'VACUUM ANALYZE sales');
check_copy($restored, 'sales', 'a restored database');

done_testing();
