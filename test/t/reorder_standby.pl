# A rewrite waits while a standby may be reading.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Reorder      qw(:all);
use Test::More;

my $primary = start_node('primary',
	init => [ allows_streaming => 1 ],
	conf => 'query_booster.mode = recommend');
create_scattered($primary, $_) for qw(first second third);
create_scattered($primary, 'unlogged', 'UNLOGGED');
my $rows = sql($primary, checksum('first'));

# It cancels at once whatever conflicts with what it replays.
my $standby = start_standby($primary, 'max_standby_streaming_delay = 0');
my $reader = $standby->background_psql('postgres');
my $begin = 'BEGIN ISOLATION LEVEL REPEATABLE READ; ';
my $waiting = "FROM pg_stat_activity WHERE query LIKE 'waiting for standbys%'";

my $id = propose_order($primary, 'first');
$primary->wait_for_catchup($standby);
$reader->query_safe($begin . checksum('first'));
my $run = start_apply($primary, $id);
wait_until($primary, "SELECT backend_xmin IS NULL AND backend_xid IS NULL $waiting");
sql($primary, 'CREATE TABLE later ()');
$primary->wait_for_catchup($standby);
is($reader->query_safe(checksum('first') . '; COMMIT'), $rows, 'a report on a standby is waited for');
is(finish_psql($run), 'ok', 'and then the table is reordered');

# A declared standby is asked, so that a reader without an old snapshot shows.
my ($host, $port) = ($standby->host, $standby->port);
sql($primary, <<~"END");
	CREATE FOREIGN DATA WRAPPER query_booster_standby VALIDATOR query_booster.standby_validator;
	CREATE SERVER replica FOREIGN DATA WRAPPER query_booster_standby
		OPTIONS (host '$host', port '$port');
	CREATE USER MAPPING FOR CURRENT_USER SERVER replica;
	END
$id = propose_order($primary, 'third');
$run = start_reorder($primary, $id, 'reorder_copied');
$reader->query_safe('BEGIN; ' . checksum('third'));
like(finish_reorder($primary, $run), qr/standby is reading/, 'a reader from during the rewrite stops it');
like(reorder($primary, $id), qr/standby is reading/, 'and, idle, keeps it from starting');
$primary->wait_for_catchup($standby);
is($reader->query_safe(checksum('third') . '; COMMIT'), $rows, 'the reader goes on');
is(reorder($primary, $id), 'ok', 'a declared standby that is not reading is no obstacle');
sql($primary, 'DROP SERVER replica CASCADE');

$id = propose_order($primary, 'second');
$run = start_reorder($primary, $id, 'reorder_approved');
set_config($standby, hot_standby_feedback => 'off');
wait_until($primary, 'SELECT backend_xmin IS NULL FROM pg_stat_replication');
like(finish_reorder($primary, $run), qr/without hot_standby_feedback/,
	'a standby that falls silent during the rewrite stops it');
like(reorder($primary, $id), qr/It is recommended.*without hot_standby_feedback/,
	'and keeps it from starting');
is(reorder($primary, propose_order($primary, 'unlogged')), 'ok', 'but not on an unlogged table');

# A standby that comes back during the rewrite, with a report from before it.
set_config($standby, hot_standby_feedback => 'on');
$primary->wait_for_catchup($standby);
$reader->query_safe($begin . checksum('second'));
my $link = sql($standby, 'SHOW primary_conninfo');
set_config($standby, primary_conninfo => '');
wait_until($primary, 'SELECT count(*) = 0 FROM pg_stat_replication');
$run = start_reorder($primary, $id, 'reorder_approved');
set_config($standby, primary_conninfo => $link);
wait_for_feedback($primary);
like(finish_reorder($primary, $run), qr/standby has an old snapshot/,
	'snapshots are checked again before the commit');
$primary->wait_for_catchup($standby);
is($reader->query_safe(checksum('second') . '; COMMIT'), $rows, 'and the report goes on');
$reader->quit;

sql($primary, "SELECT pg_create_physical_replication_slot('slot', true)");
like(reorder($primary, $id), qr/slot but is not connected/, 'a slot shows an absent standby');
set_config($standby, primary_slot_name => 'slot');
wait_until($primary, 'SELECT active AND xmin IS NOT NULL FROM pg_replication_slots');
wait_for_feedback($primary);

# A receiver of WAL that replays none is no standby.
my $archive = $primary->basedir . '/received';
mkdir $archive or die "could not create $archive: $!";
my $receiver = IPC::Run::start([ 'pg_receivewal', '-D', $archive, '-d', $primary->connstr ],
	'>&', \my $receiver_output);
wait_until($primary, 'SELECT count(*) = 2 FROM pg_stat_replication');
is(reorder($primary, $id), 'ok', 'an idle standby that reports through a slot is no obstacle');
$receiver->kill_kill;

done_testing();
