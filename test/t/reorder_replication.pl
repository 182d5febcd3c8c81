# What standbys and logical subscribers see of a rewrite.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Reorder      qw(:all);
use Test::More;

my $primary = start_node('primary',
	init => [ allows_streaming => 'logical' ],
	conf => "query_booster.mode = recommend\nwal_consistency_checking = 'heap2'");
create_scattered($primary, $_) for qw(cold changed);
my $rows = sql($primary, checksum('cold'));

my $standby = start_standby($primary, 'max_standby_streaming_delay = 0');

my $subscriber = PostgreSQL::Test::Cluster->new('subscriber');
$subscriber->init;
$subscriber->start;
sql($subscriber, "CREATE TABLE $_ (id int PRIMARY KEY, plot int, n int, note text)")
  for qw(cold changed);
sql($primary, 'CREATE PUBLICATION everything FOR ALL TABLES');
sql($subscriber, sprintf q{CREATE SUBSCRIPTION subscriber CONNECTION '%s' PUBLICATION everything},
	$primary->connstr('postgres') =~ s/'/''/gr);
$subscriber->wait_for_subscription_sync($primary, 'subscriber');

my $id = propose_order($primary, 'cold');
my $slot = "pg_create_logical_replication_slot('probe', 'test_decoding')";
sql($primary, "SELECT $slot");
$primary->wait_for_catchup($standby);

# The standby cancels at once whatever conflicts with what it replays.
my $reader = $standby->background_psql('postgres', on_error_stop => 0);
my $run = start_reorder($primary, $id, 'reorder_locked');
$reader->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
my $holder = $standby->background_psql('postgres');
$holder->query_safe('BEGIN; ' . checksum('cold'));
stop_at($primary, 'reorder_approved');
wait_for_stop_point($primary, 'reorder_approved');
sql($primary, 'CHECKPOINT');
$primary->wait_for_catchup($standby);
is($holder->query_safe(checksum('cold') . '; COMMIT'),
	$rows, 'a reader on the standby goes on during the rewrite');
$holder->quit;

is(finish_reorder($primary, $run), 'ok', 'the table is reordered');
$primary->wait_for_catchup($standby);
is($reader->query_safe(checksum('cold') . '; COMMIT'),
	$rows, 'an older snapshot on the standby survives it');
ok(is_ordered($standby, 'cold'), 'the standby has the new order');
is_intact($standby, 'cold', $rows, 'the standby');
like(
	sql($standby, <<~'END'), qr/Heap Fetches: 0/, 'and the visibility map');
	SET enable_seqscan = off;
	EXPLAIN ANALYZE SELECT count(plot) FROM cold;
	END

is( sql($primary, <<~'END'), '', 'logical decoding sees no change');
	SELECT data FROM pg_logical_slot_get_changes('probe', NULL, NULL, 'skip-empty-xacts', '1');
	DO $$ BEGIN PERFORM pg_drop_replication_slot('probe'); END $$;
	END
sql($primary, "UPDATE cold SET n = 1 WHERE id % 50 = 0; DELETE FROM cold WHERE id = 1");
$primary->wait_for_catchup('subscriber');
is(sql($subscriber, checksum('cold')), sql($primary, checksum('cold')),
	'the subscriber follows later changes');

# We know nothing of a standby that has no slot and is not connected.  The copy
# leaves out rows that its snapshot sees, and it must not miss them.
$id = propose_order($primary, 'changed');
$primary->wait_for_catchup($standby);
$reader->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
my $link = sql($standby, 'SHOW primary_conninfo');
set_config($standby, primary_conninfo => '');
wait_until($primary,
	"SELECT count(*) = 0 FROM pg_stat_replication WHERE application_name = 'standby'");
sql($primary, 'DELETE FROM changed WHERE id <= 10');
my $offset = -s $standby->logfile;
is(reorder($primary, $id), 'ok', 'a table with dead rows is reordered');
set_config($standby, primary_conninfo => $link);
$primary->wait_for_catchup($standby);
like(
	slurp_file($standby->logfile, $offset),
	qr/needed to see row versions/,
	'a snapshot that the copy cannot serve is a recovery conflict');
$reader->quit;

done_testing();
