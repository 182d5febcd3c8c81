# Each shard tunes what postgres_fdw pushes down to it, with nobody calling.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;

my $conf = "query_booster.naptime = '200ms'";
my $coordinator = start_node('coordinator', conf => $conf);
my @shards = map { start_node("shard$_", conf => $conf) } 0 .. 2;

$coordinator->safe_psql('postgres', <<~'SQL');
	CREATE EXTENSION postgres_fdw;
	CREATE TABLE orders (region int, id int, customer int) PARTITION BY LIST (region);
	SQL
for my $i (0 .. $#shards)
{
	my ($host, $port) = ($shards[$i]->host, $shards[$i]->port);

	$shards[$i]->safe_psql('postgres', <<~"SQL");
		CREATE TABLE orders AS SELECT $i AS region, g AS id, g % 5000 AS customer
			FROM generate_series(1, 25000) g;
		VACUUM ANALYZE orders;
		SQL
	$coordinator->safe_psql('postgres', <<~"SQL");
		CREATE SERVER shard$i FOREIGN DATA WRAPPER postgres_fdw
			OPTIONS (host '$host', port '$port', dbname 'postgres');
		CREATE USER MAPPING FOR CURRENT_USER SERVER shard$i;
		CREATE FOREIGN TABLE orders$i PARTITION OF orders FOR VALUES IN ($i)
			SERVER shard$i OPTIONS (table_name 'orders');
		SQL
}

# Enough calls that the time they waste pays for a build, on a fast machine too.
sub traffic
{
	return repeat($coordinator, 200,
		sub { "SELECT sum(id) FROM orders WHERE customer = $_[0]" });
}

my $answers = traffic();
for my $shard (@shards)
{
	ok($shard->poll_query_until('postgres', q{SELECT count(*) = 1
		FROM query_booster.optimizations() WHERE state = 'active' AND ddl ~ 'customer'}),
		$shard->name . ' builds an index');
}

is(traffic(), $answers, 'the answers are the same');
for my $shard (@shards)
{
	ok($shard->poll_query_until('postgres',
			'SELECT sum(idx_scan) >= 200 FROM pg_stat_user_indexes'),
		'the cursors on ' . $shard->name . ' use it');
}
is($coordinator->safe_psql('postgres', 'SELECT count(*) FROM query_booster.optimizations()'),
	0, 'the coordinator builds nothing');

done_testing();
