# A library that is not preloaded, or does not match the SQL objects.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use QueryBooster       qw(:all);
use QueryBoosterOrders qw(:all);
use Test::More;

my $node = start_node(
	'main',
	init => [ allows_streaming => 1 ],
	conf => "shared_preload_libraries = ''",
	extension => 0);
my ($status, undef, $error) =
  $node->psql('postgres', 'CREATE EXTENSION query_booster');
is($status, 0, 'the extension can be created without preloading');
like($error, qr/WARNING: .* not preloaded\nHINT: .*shared_preload_libraries/,
	'with a warning that says what to set');

# Every routine that needs no argument, so that none is forgotten.
my @calls = split /\n/, $node->safe_psql(
	'postgres', q{
	SELECT format('%s %s()', CASE prokind WHEN 'p' THEN 'CALL' ELSE 'SELECT' END,
				  oid::regproc)
	FROM pg_proc
	WHERE pronamespace = 'query_booster'::regnamespace
		AND pronargs = pronargdefaults AND proname <> 'status'});
cmp_ok(scalar @calls, '>=', 4, 'there are routines to call');
for my $call (@calls)
{
	(undef, undef, $error) = $node->psql('postgres', $call);
	like($error, qr/not preloaded\nHINT: .*shared_preload_libraries/,
		"$call says what to set");
}

$node->append_conf('postgresql.conf',
	'shared_preload_libraries = query_booster');
$node->restart;
is( $node->safe_psql('postgres', 'SELECT count(*) FROM query_booster.history()'),
	0, 'once preloaded, it works');

$node->safe_psql('postgres',
	"UPDATE pg_extension SET extversion = '0.0' WHERE extname = 'query_booster'");
for my $call (@calls)
{
	(undef, undef, $error) = $node->psql('postgres', $call);
	like($error, qr/version 0\.0\nHINT: .*ALTER EXTENSION query_booster UPDATE/,
		"$call says how to update");
}

# Sessions notice what others create, on a standby too.
$node->safe_psql('postgres', 'DROP EXTENSION query_booster');
create_orders($node);
$node->backup('backup');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'backup', has_streaming => 1);
$standby->start;

my %sessions = map { $_->name => $_->background_psql('postgres') } $node, $standby;
$_->query_safe('SELECT * FROM orders WHERE shop = 1;' x 5) for values %sessions;
$node->safe_psql('postgres', 'CREATE EXTENSION query_booster');
$node->wait_for_catchup($standby);
for my $server ($node, $standby)
{
	my $session = $sessions{ $server->name };

	$session->query_safe('SELECT * FROM orders WHERE product = 1;' x 5);
	$session->quit;
	is( $server->safe_psql(
			'postgres', 'SELECT filter_columns FROM query_booster.patterns()'),
		'{product}',
		$server->name . ': an open session captures from CREATE EXTENSION on');
}

done_testing();
