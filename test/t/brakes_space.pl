# The brakes on space: storage_budget and free disk.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use QueryBooster       qw(:all);
use QueryBoosterOrders qw(:all);
use Test::More;

my $node = start_node('main');
my $megabyte = 1024 * 1024;

sub sql { return $node->safe_psql('postgres', shift); }

sub status_under
{
	my ($budget, $name) = @_;

	return sql("SET query_booster.storage_budget = '$budget';
				SELECT number::bigint FROM query_booster.status() WHERE name = '$name'");
}

sub indexes
{
	return sql(q{SELECT count(*) FROM pg_indexes WHERE indexname LIKE 'qb\_%'});
}

subtest 'a budget is a size, or a share of the tables' => sub {
	is(status_under($_->[0], 'storage_budget'), $_->[1] * $megabyte, $_->[0])
	  for [ '1.5 gb', 1536 ], [ '2048kB', 2 ], [ '0', 0 ], [ '0%', 0 ],
	  [ '1%', 256 ];

	# The tables' sizes are taken from the catalog, so 8 GB need not be written.
	sql(q{CREATE TABLE large (id int PRIMARY KEY);
		  UPDATE pg_class SET relpages = 1048576 WHERE relname LIKE 'large%'});
	is(status_under($_->[0], 'storage_budget'), $_->[1] * $megabyte,
		"$_->[0] of 8 GB, less the indexes")
	  for [ '50%', 4096 ], [ '150 %', 12288 ], [ '1%', 256 ];
	sql('DROP TABLE large');
};

create_orders($node);

subtest 'what is built counts against the budget' => sub {
	my $id = tune_column($node, 'customer');
	my $used = status_under('1GB', 'storage_used');

	is( $used,
		sql(q{SELECT pg_indexes_size('orders')}),
		'the use is the size of the index');

	my $run_under = sub {
		send_lookups($node, 'product');
		sql("SET query_booster.storage_budget = '$_[0]B'; CALL query_booster.run()");
		return indexes();
	};
	is($run_under->(1.5 * $used), 1, 'half as much again has no room for a second');
	is($run_under->(3 * $used), 2, 'three times as much has');
};

subtest 'work waits for free disk space' => sub {
	sql(q{CREATE TABLE log AS
		  SELECT n AS at, n * 7919 % 1000 AS device, repeat(md5(n::text), 8) AS note
		  FROM generate_series(1, 50000) n; VACUUM ANALYZE log});
	set_config(
		$node,
		'query_booster.mode' => 'recommend',
		'query_booster.max_table_size' => '32TB');
	repeat(
		$node, 12,
		sub {
			"SELECT max(at), sum(octet_length(note)) FROM log
			 WHERE device BETWEEN $_[0] * 10 AND $_[0] * 10 + 25";
		});
	run_cycle($node);
	my $id = sql(
		q{SELECT id FROM query_booster.recommendations() WHERE kind = 'ordering'});

	# Holes make the table as large as the free space, and take none of it.
	my $file = $node->data_dir . '/' . sql(q{SELECT pg_relation_filepath('log')});
	my $real_size = -s $file;
	my ($free_mb) =
	  (run_command([ 'df', '-Pm', $file ]))[0] =~ /(\d+)\s+\d+%/;
	my @added = map { "$file.$_" } 1 .. $free_mb / 1024;

	append_to_file($_, '') for @added;
	truncate($_, 1024 * $megabyte) or BAIL_OUT("$_: $!") for $file, @added;
	my (undef, undef, $error) =
	  $node->psql('postgres', "CALL query_booster.apply($id)");
	like($error, qr/needs \d+ \wB of free disk space/, 'it says how much');

	$node->stop;
	unlink @added;
	truncate($file, $real_size) or BAIL_OUT("$file: $!");
	$node->start;
	sql("CALL query_booster.apply($id)");
	is(state_of($node, $id), 'active', 'and goes ahead once there is room');
};

done_testing();
