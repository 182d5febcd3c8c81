# pg_upgrade keeps our objects, bans and shields known, and no work starts
# while it runs.  The old cluster is of the same version, unless OLD_PG_CONFIG
# names the pg_config of another installation that has the extension.
use strict;
use warnings FATAL => 'all';

use File::Basename qw(dirname);
use File::Find     qw(find);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use QueryBooster       qw(:all);
use QueryBoosterOrders qw(:all);
use Test::More;

sub directory_of_programs
{
	my ($pg_config) = @_;

	return (run_command([ $pg_config || 'pg_config', '--bindir' ]))[0];
}

my $old_programs = directory_of_programs($ENV{OLD_PG_CONFIG});
my $new_programs = directory_of_programs();

# The versions differ in whether checksums are the default.
my @init = (init => [ extra => ['--data-checksums'] ]);
my $old = start_node('old', @init, install_path => dirname($old_programs));
my $new = start_node('new', @init, extension => 0);

note 'from ', join ' to ',
  map { $_->safe_psql('postgres', 'SHOW server_version') } $old, $new;
$new->stop;

create_orders($old);
my $banned = tune_column($old, 'customer');
my $active = tune_column($old, 'product');
$old->safe_psql('postgres', "CALL query_booster.ban($banned)");

# Shield the index from the very statement that it was built for.
$old->safe_psql(
	'postgres', q{
	SELECT format('COMMENT ON INDEX %s IS %L', objoid::regclass,
				  regexp_replace(description, ' serves=(\w+).*', '\& shields=\1'))
	FROM pg_description WHERE description LIKE 'query_booster v1 active %' \gexec});

my $listing = q{
	SELECT id, table_name, kind, state, ddl, indexes
	FROM query_booster.optimizations() WHERE state IN ('active', 'banned')
	ORDER BY id};
my $known = $old->safe_psql('postgres', $listing);

# Leave work that would start at once, and be seen in the log.
send_lookups($old, 'shop');
$old->stop;
$_->append_conf('postgresql.conf',
	"query_booster.naptime = 10ms\nlog_min_messages = debug1")
  for $old, $new;

sub logged_in
{
	my ($names) = @_;
	my $text = '';

	find(sub { $text .= slurp_file($_) if $_ =~ $names },
		$new->data_dir . '/pg_upgrade_output.d');
	return $text;
}

chdir $PostgreSQL::Test::Utils::tmp_check or BAIL_OUT("cannot chdir: $!");
command_ok(
	[
		'pg_upgrade', '--no-sync', '--retain',
		'--old-bindir' => $old_programs,
		'--new-bindir' => $new_programs,
		'--old-datadir' => $old->data_dir,
		'--new-datadir' => $new->data_dir,
		'--old-port' => $old->port,
		'--new-port' => $new->port,
		'--socketdir' => $new->host
	],
	'pg_upgrade succeeds')
  or diag grep { /error/i } split /^/m, logged_in(qr/\.log$/);

my $log = logged_in(qr/^pg_upgrade_server/);
like($log, qr/DEBUG/, 'its servers logged in detail');
unlike($log, qr/background worker (process )?"query_booster|query_booster: /,
	'they started no process or work of ours');

$new->append_conf('postgresql.conf', 'query_booster.naptime = 1h');
$new->start;
like(slurp_file($new->logfile), qr/background worker (process )?"query_booster/,
	'as a normal start does');
$new->safe_psql('postgres', 'VACUUM ANALYZE');

is($new->safe_psql('postgres', $listing), $known, 'the same is listed');
like(
	$new->safe_psql('postgres', 'EXPLAIN SELECT * FROM orders WHERE product = 1'),
	qr/Seq Scan.*shielded from optimization $active/s, 'the shield holds');
like(
	$new->safe_psql('postgres', 'EXPLAIN SELECT id FROM orders WHERE product = 1'),
	qr/qb_orders_product/, 'other statements use the index');

send_lookups($new, 'customer');
tune_column($new, 'shop');
my $indexed = q{
	SELECT string_agg(substring(indexdef, '\(\w+\)'), ' ' ORDER BY indexdef)
	FROM pg_indexes WHERE indexname LIKE 'qb\_%'};
is($new->safe_psql('postgres', $indexed),
	'(product) (shop)', 'it goes on tuning, and the ban holds');
$new->safe_psql('postgres', 'CALL query_booster.remove_all()');
is($new->safe_psql('postgres', $indexed), '', 'it can remove what it inherited');

done_testing();
