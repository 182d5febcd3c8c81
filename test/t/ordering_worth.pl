# What the worker does when an ordering is in doubt, or gains too little.
use strict;
use warnings FATAL => 'all';

use JSON::PP;
use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Reorder      qw(sql start_standby propose_order reorder);
use Test::More;

delete $ENV{PGOPTIONS};
my $node = start_node('main',
	init => [ allows_streaming => 1 ],
	conf => 'query_booster.sample_rate = 1');

sub create_log
{
	my ($table) = @_;

	sql($node, <<~"END");
		CREATE TABLE $table AS
		SELECT n AS at, n * 7919 % 1000 AS device, repeat(md5(n::text), 8) AS note
		FROM generate_series(1, 60000) n;
		VACUUM ANALYZE $table;
		END
	return;
}

sub read_devices
{
	my ($table) = @_;

	return repeat(
		$node, 12,
		sub {
			"SELECT max(at), sum(octet_length(note)) FROM $table
			 WHERE device BETWEEN $_[0] * 10 AND $_[0] * 10 + 25";
		});
}

sub ordering_of
{
	my ($table) = @_;

	return sql($node, <<~"END");
		SELECT state, reason FROM query_booster.optimizations()
		WHERE kind = 'ordering' AND table_name = '$table'::regclass
		END
}

sub rewrites_of
{
	my ($table) = @_;

	return scalar(() = slurp_file($node->logfile) =~ /: reordering public\.$table /g);
}

# The statement is tuned in another way, and the reason stays on show.
create_log('doubted');
sql($node, 'CREATE INDEX by_time ON doubted USING brin (at)');
my $rows = read_devices('doubted');
for my $cycle (qw(first second))
{
	run_cycle($node);
	like(ordering_of('doubted'), qr/^recommended\|.*"by_time"/, "a doubt shows after the $cycle cycle");
}
like(sql($node, 'EXPLAIN SELECT max(note) FROM doubted WHERE device BETWEEN 10 AND 35'),
	qr/ qb_/, 'an index stands in');
sql($node, 'DROP INDEX by_time');
run_cycle($node);
like(ordering_of('doubted'), qr/^active/, 'the ordering follows once the doubt has gone');
is(read_devices('doubted'), $rows, 'with the same rows');

# Replace the workload by itself, with these members changed in each statement.
sub alter_workload
{
	my (%members) = @_;
	my $workload = decode_json(sql($node, 'SELECT query_booster.export_workload()'));

	@$_{ keys %members } = values %members for @{ $workload->{statements} };
	sql($node, 'CALL query_booster.reset()');
	sql($node, 'SELECT query_booster.import_workload($j$' . encode_json($workload) . '$j$)');
	return;
}

# A dozen calls in years would never pay for a rewrite.
sql($node, 'CALL query_booster.reset()');
create_log('seldom');
read_devices('seldom');
alter_workload(first_seen => 1_577_836_800_000_000);
run_cycle($node);
like(ordering_of('seldom'), qr/^recommended\|.*too little gain: at the rate of calls/,
	'a rewrite must be repaid within a week');
like(sql($node, 'EXPLAIN SELECT max(note) FROM seldom WHERE device BETWEEN 10 AND 35'),
	qr/ qb_/, 'an index stands in for it');
sql($node, 'CALL query_booster.reset()');
read_devices('seldom');
run_cycle($node);
like(ordering_of('seldom'), qr/^active/, 'and it follows once calls are frequent');

# Move every recent time in the saved workload back by so many days.
sub age_workload
{
	my ($days) = @_;
	my $now = (time - 946_684_800) * 1_000_000;
	my $crc = 0xffffffff;

	$node->stop;
	my ($path) = glob $node->data_dir . '/query_booster/*workload';
	my ($header, $body) = unpack 'a12 x4 a*', slurp_file($path);
	for (my $at = 0; $at + 8 <= length $body; $at++)
	{
		my $time = unpack 'Q>', substr $body, $at, 8;

		next if abs($time - $now) > 3600 * 1_000_000;
		substr $body, $at, 8, pack 'Q>', $time - $days * 86_400 * 1_000_000;
		$at += 7;
	}
	for my $byte (unpack 'C*', $body)
	{
		$crc ^= $byte;
		$crc = $crc >> 1 ^ ($crc & 1) * 0x82f63b78 for 1 .. 8;
	}
	unlink $path or die "could not remove $path: $!";
	append_to_file($path, $header . pack('N', $crc ^ 0xffffffff) . $body);
	$node->start;
	return;
}

sql($node, 'CALL query_booster.reset()');
create_log('inspected');
sql($node, "SELECT max(ctid) FROM inspected WHERE note > ''");
like(reorder($node, propose_order($node, 'inspected', '(device)')),
	qr/uses ctid/, 'one use of ctid is a doubt');
age_workload(8);
like(sql($node, 'SELECT query_booster.export_workload()'),
	qr/ctid/, 'it is still known after eight days');
run_cycle($node);
is(reorder($node, propose_order($node, 'inspected', '(device)')), 'ok', 'but is no doubt any more');

# Nor is an order restored for a lookup of sixty rows, however frequent, unless
# this machine is slow enough for that to matter.
sql($node, 'CALL query_booster.reset()');
my $load = <<~'END';
	INSERT INTO quick SELECT n * 7919 % 1000, repeat('x', 200) FROM generate_series(1, 60000) n;
	VACUUM ANALYZE quick;
	SELECT pg_stat_force_next_flush();
	END
sql($node, "CREATE TABLE quick (device int, note text); CREATE INDEX ON quick (device); $load");
is(reorder($node, propose_order($node, 'quick', '(device)')), 'ok', 'apply() asks for no gain');
sql($node, "TRUNCATE quick; $load");
my $file = sql($node, "SELECT pg_relation_filenode('quick')");
repeat($node, 100, sub { "SELECT note FROM quick WHERE device = $_[0]" });
set_config($node, 'query_booster.min_gain' => 0.01);
run_cycle($node);
my ($old_ms, $new_ms) = ordering_of('quick') =~ /from ([\d.]+) ms to ([\d.]+) ms/;
ok(sql($node, "SELECT pg_relation_filenode('quick')") eq $file || $old_ms - $new_ms > 0.048,
	'a call must gain 0.05 ms');

sql($node, 'CALL query_booster.reset()');
create_log('mirrored');
read_devices('mirrored');
alter_workload();
my $standby = start_standby($node);
run_cycle($node);
like(ordering_of('mirrored'), qr/^recommended\|.*standby may be reading/,
	'a table that is read elsewhere is left alone while there is a standby');
is(rewrites_of('mirrored'), 0, 'with no work wasted');

done_testing();
