# A small table with slow statements, for tests about what becomes of our
# objects rather than about choosing them.
package QueryBoosterOrders;

use strict;
use warnings FATAL => 'all';

use Carp         qw(croak);
use Exporter     qw(import);
use QueryBooster qw(repeat run_cycle);

our @EXPORT_OK = qw(create_orders send_lookups tune_column state_of);
our %EXPORT_TAGS = (all => \@EXPORT_OK);

sub create_orders
{
	my ($node, $table) = @_;

	$table //= 'orders';
	$node->safe_psql(
		'postgres', qq{
		CREATE TABLE $table (id int, customer int, product int, shop int, note char(60));
		INSERT INTO $table
		SELECT n, n * 7919 % 9973, n * 7907 % 9967, n * 7901 % 9949, n
		FROM generate_series(1, 50000) AS n;
		VACUUM ANALYZE $table});
	return;
}

# Look rows up by one column, often enough to be tuned.
sub send_lookups
{
	my ($node, $column, $table) = @_;

	$table //= 'orders';
	repeat($node, 8, sub { "SELECT * FROM $table WHERE $column = $_[0]" });
	return;
}

# Have an index built for the column, and return the optimization's id.
sub tune_column
{
	my ($node, $column, $table) = @_;

	send_lookups($node, $column, $table);
	my $notices = run_cycle($node);
	my $id = $node->safe_psql(
		'postgres', qq{
		SELECT id FROM query_booster.optimizations()
		WHERE state = 'active' AND ddl LIKE '%($column)%'
		ORDER BY since DESC LIMIT 1});
	return $id || croak "no index was built on $column: $notices";
}

sub state_of
{
	my ($node, $id) = @_;

	return $node->safe_psql('postgres',
		"SELECT state FROM query_booster.optimizations() WHERE id = $id");
}

1;
