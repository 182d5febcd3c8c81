# Which tables query_booster.exclude names.
use strict;
use warnings FATAL => 'all';

use QueryBooster       qw(:all);
use QueryBoosterOrders qw(:all);
use Test::More;

my $node = start_node('main');
my $table = '"My Shop"."Orders_2024"';

$node->safe_psql('postgres', 'CREATE SCHEMA "My Shop"');
create_orders($node, $table);
$node->safe_psql(
	'postgres', qq{
	CREATE TABLE parent (LIKE $table) PARTITION BY RANGE (id);
	ALTER TABLE parent ATTACH PARTITION $table DEFAULT; ANALYZE parent});
send_lookups($node, 'customer', 'parent');

sub is_excluded
{
	my ($patterns) = @_;

	return $node->safe_psql(
		'postgres', qq{
		SET query_booster.exclude = '$patterns';
		SELECT verdict LIKE '%query_booster.exclude%' FROM query_booster.patterns()}
	);
}

is(is_excluded($_), 't', "'$_' excludes the partitioned table")
  for 'parent', 'PUBLIC', ' a , public . par* ', '*.p?rent', 'par%';
is(is_excluded($_), 'f', "'$_' does not")
  for '', 'paren', 'par_nt', '"Parent"', '"par*"', 'other.parent';

$node->safe_psql('postgres', "ALTER TABLE parent DETACH PARTITION $table");
$node->safe_psql('postgres', 'CALL query_booster.reset()');
send_lookups($node, 'customer', $table);
is(is_excluded($_), 't', "'$_' excludes the table with quoted names")
  for '"My Shop"', 'orders_2024', '"My Shop"."Orders"_*', 'my*.*';

set_config($node, 'query_booster.exclude' => '"My Shop".*');
run_cycle($node);
is( $node->safe_psql(
		'postgres', 'SELECT count(*) FROM query_booster.optimizations()'),
	0, 'nothing is built on it');
set_config($node, 'query_booster.exclude' => '');
ok(tune_column($node, 'customer', $table), 'until the exclusion is lifted');

done_testing();
