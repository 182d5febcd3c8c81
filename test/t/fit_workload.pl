# Statements on unbounded columns get indexes, and long values still go in.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;

my $node = start_node('main');
my $long = "(SELECT string_agg(abs(hashint4(n))::text, '') FROM generate_series(1, 1500) n)";
my %types = (
	of_text => 'text',
	of_varchar => 'varchar(20000)',
	of_bpchar => 'bpchar',
	of_bytea => 'bytea',
	of_numeric => 'numeric',
	of_domain => 'label');

$node->safe_psql('postgres', 'CREATE DOMAIN label AS text');
for my $table (sort keys %types)
{
	$node->safe_psql(
		'postgres', "
		CREATE TABLE $table AS
		  SELECT (n + 100000)::text::$types{$table} AS v, n FROM generate_series(1, 30000) n;
		VACUUM ANALYZE $table");

	# A range, which a hash index cannot serve.
	repeat($node, 8,
		sub { "SELECT n FROM $table WHERE v >= '1$_[0]0000' ORDER BY v LIMIT 3" });
}
run_cycle($node);

for my $table (sort keys %types)
{
	my $value = "$long\::$types{$table}";

	like($node->safe_psql('postgres',
			"SELECT indexdef FROM pg_indexes WHERE tablename = '$table'"),
		qr/btree \(\(\(ROW\(v\).*octet_length/, "$types{$table} gets a guarded btree");
	is( $node->safe_psql(
			'postgres', "INSERT INTO $table VALUES ($value, -1), (NULL, -2);
			SELECT n FROM $table WHERE v >= $value ORDER BY v LIMIT 1"),
		-1, 'and a long value is stored and found');
}

done_testing();
