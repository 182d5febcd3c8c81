# Which leaves are reordered, on what evidence, and when again.
use strict;
use warnings FATAL => 'all';

use QueryBooster qw(:all);
use Test::More;

my $node = start_node('main', conf => 'query_booster.sample_rate = 1');

sub sql { return $node->safe_psql('postgres', shift); }

# The tables, of these, that are in the order of "device".
sub ordered
{
	sql('ANALYZE');
	return sql("SELECT string_agg(tablename, ',' ORDER BY tablename)
				FROM pg_stats WHERE tablename LIKE '$_[0]' AND NOT inherited
				AND attname = 'device' AND correlation > 0.99");
}

sub ordering
{
	return sql("SELECT $_[1] FROM query_booster.optimizations()
				WHERE kind = 'ordering' AND table_name = '$_[0]'::regclass");
}

# A session may report its writes a while after its client has gone.
my $report_writes = 'SELECT pg_stat_force_next_flush()';

sub load
{
	my ($table, $first, $last) = @_;

	sql("INSERT INTO $table SELECT n, n * 7919 % 1000, repeat(md5(n::text), 8)
		 FROM generate_series($first, $last) n; VACUUM ANALYZE $table;
		 $report_writes");
	return;
}

sub read_devices
{
	my ($table, $calls) = @_;

	return repeat(
		$node, $calls,
		sub {
			"SELECT max(at), sum(octet_length(note)) FROM $table
			 WHERE device BETWEEN $_[0] * 10 AND $_[0] * 10 + 25";
		});
}

sql('CREATE TABLE log (at int, device int, note text) PARTITION BY RANGE (at);
	 CREATE TABLE log_1 PARTITION OF log FOR VALUES FROM (0) TO (25000);
	 CREATE TABLE log_2 PARTITION OF log FOR VALUES FROM (25000) TO (50000);
	 CREATE TABLE log_3 PARTITION OF log FOR VALUES FROM (50000) TO (75000)');
load('log', 1, 70000);

my $rows = read_devices('log', 12);
repeat($node, 5, "INSERT INTO log VALUES (70001, 999, ''); $report_writes");
run_cycle($node);
is(ordering('log', 'state'), 'active', 'an ordering is made');
is(ordered('log%'), 'log_1,log_2', 'on the partitions without ingest');
is(read_devices('log', 12), $rows, 'same rows');

my $id = ordering('log', 'id');
my (undef, undef, $error) =
  $node->psql('postgres', "CALL query_booster.revert($id)");
like($error, qr/because it is an ordering/, 'it cannot be reverted');

my $files = 'SELECT array_agg(relfilenode ORDER BY relname) FROM pg_class
			 WHERE relname IN (\'log_1\', \'log_2\')';
my $before = sql($files);
set_config(
	$node,
	'query_booster.naptime' => '1s',
	'query_booster.max_duty' => 1);
wait_until($node,
	"SELECT correlation > 0.99 FROM pg_stats
	 WHERE tablename = 'log_3' AND attname = 'device'");
is(sql($files), $before, 'a partition that goes cold is ordered, alone');
set_config($node, 'query_booster.naptime' => '1h');

# Few ordered rows stay, so that the gain to be measured is a large one.
sql('CALL query_booster.reset(); DELETE FROM log_1 WHERE at > 3000');
load('log', 1, 24000);
is(ordered('log%'), 'log_2,log_3', 'new rows spoil the order');
read_devices('log', 12);
run_cycle($node);
is(ordered('log%'), 'log_1,log_2,log_3', 'it is restored');

# This statement relies on the present order, through the user's btree.
sql('CREATE TABLE timed (at int, device int, note text);
	 CREATE SEQUENCE ticket');
load('timed', 1, 60000);
sql('CREATE INDEX ON timed (at)');
set_config($node, 'query_booster.mode' => 'recommend');
read_devices('timed', 12);
run_cycle($node);
repeat($node, 3, 'SELECT max(note) FROM timed WHERE at BETWEEN 100 AND 3000');

$before = sql("SELECT pg_relation_filenode('timed')");
(undef, undef, $error) = $node->psql('postgres',
	'CALL query_booster.apply(' . ordering('timed', 'id') . ')');
like($error, qr/banned: slower/, 'an order that hurts a statement is refused');
is(sql("SELECT pg_relation_filenode('timed')"), $before, 'and rolled back');

sql('CALL query_booster.reset()');
sql('CALL query_booster.unban(' . ordering('timed', 'id') . ')');
read_devices('timed', 12);
run_cycle($node);
repeat($node, 3,
	"SELECT max(note), nextval('ticket') FROM timed WHERE at BETWEEN 100 AND 3000"
);
(undef, undef, $error) = $node->psql('postgres',
	'CALL query_booster.apply(' . ordering('timed', 'id') . ')');
like($error, qr/cannot be replayed to lose/, 'also one that cannot be run');

# Its condition raises on one row, which only the new order gets to.
sql("CALL query_booster.reset();
	 CREATE TABLE raising (at int, device int, note text)");
load('raising', 1, 60000);
read_devices('raising', 12);
run_cycle($node);
repeat($node, 3, 'SELECT at FROM raising WHERE 1 / (at - 60000) + device = 1 LIMIT 1');
$before = sql("SELECT pg_relation_filenode('raising')");
(undef, undef, $error) = $node->psql('postgres',
	'CALL query_booster.apply(' . ordering('raising', 'id') . ')');
like($error, qr/banned: another outcome.*22012/, 'and one in which a statement fails');
is(sql("SELECT pg_relation_filenode('raising')"), $before, 'which is rolled back too');

done_testing();
