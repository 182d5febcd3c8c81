# Tuning a subscriber does not disturb its subscription.
use strict;
use warnings FATAL => 'all';

use QueryBooster       qw(:all);
use QueryBoosterOrders qw(:all);
use Test::More;

my $publisher = start_node('publisher', init => [ allows_streaming => 'logical' ]);
my $node = start_node('subscriber');

sub sql { return $node->safe_psql('postgres', shift); }

create_orders($_) for $publisher, $node;
$publisher->safe_psql('postgres',
	'ALTER TABLE orders REPLICA IDENTITY FULL; CREATE PUBLICATION p FOR TABLE orders');
my $source = $publisher->connstr('postgres');
sql("CREATE SUBSCRIPTION s CONNECTION \$\$$source\$\$ PUBLICATION p
	 WITH (copy_data = false)");

sub update_arrives
{
	my ($shop) = @_;

	$publisher->safe_psql('postgres', "UPDATE orders SET shop = $shop WHERE id = 1");
	$publisher->wait_for_catchup('s');
	return sql('SELECT shop FROM orders WHERE id = 1') == $shop;
}

if (sql('SHOW server_version_num') >= 160000)
{
	send_lookups($node, 'customer');
	run_cycle($node);
	is(sql('SELECT count(*) FROM pg_index WHERE indrelid = \'orders\'::regclass'),
		0, 'a table without a key is left alone');
	like(sql('SELECT verdict FROM query_booster.patterns()'),
		qr/subscribed and has no primary key/, 'with a reason');
	sql('ALTER TABLE orders ADD PRIMARY KEY (id)');
}

# An open writer holds a build while its index is still empty.
my $writer = $node->background_psql('postgres');
my $caller = $node->background_psql('postgres');
send_lookups($node, 'product');
stop_at($node, 'build_start');
$caller->query_until(qr/calling/,
	"SET client_min_messages = error;\n\\echo calling\nCALL query_booster.run();\n");
wait_for_stop_point($node, 'build_start');
$writer->query_safe('BEGIN; LOCK orders IN ROW EXCLUSIVE MODE');
resume($node);
wait_until($node, 'SELECT count(*) > 0 FROM pg_index WHERE NOT indisready');
ok(update_arrives(-1), 'an update arrives in the middle of a build');

$writer->quit;
$caller->quit;
like(sql('EXPLAIN SELECT * FROM orders WHERE product = 1'),
	qr/qb_orders/, 'the table is tuned');
ok(update_arrives(-2), 'and updates go on');

done_testing();
