# kill -9 at each step of a rewrite, with and without WAL for its files.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Reorder      qw(:all);
use Test::More;

# Each job of the worker begins by cleaning up.
sub recover
{
	my ($node) = @_;

	delete local $ENV{PGOPTIONS};
	return run_cycle($node);
}

my $conf = "query_booster.mode = recommend\nrestart_after_crash = on";

# Kill the worker at a stop point, and wait until the server is back.
sub crash_at
{
	my ($node, $point, $id) = @_;
	my $run = start_reorder($node, $id // propose_order($node, 'samples'), $point);
	my $offset = -s $node->logfile;

	kill 'KILL', $run->{worker};
	finish_psql($run);
	$node->wait_for_log(qr/ready to accept connections/, $offset);
	resume($node);
	return;
}

sub is_active
{
	my ($node, $table) = @_;

	return 't' eq sql($node, <<~"END");
		SELECT count(*) > 0 FROM query_booster.optimizations()
		WHERE table_name = '$table'::regclass AND state = 'active'
		END
}

my $primary =
  start_node('primary', init => [ allows_streaming => 1 ], conf => $conf);
create_scattered($primary, 'samples');
my $rows = sql($primary, checksum('samples'));

my $standby = start_standby($primary);

for my $step (@STEPS, 'reorder_exclusive', 'reorder_committed')
{
	crash_at($primary, $step);
	recover($primary);
	wait_for_feedback($primary);
	is(is_active($primary, 'samples'), $step eq 'reorder_committed',
		"$step: active only if committed");
	is(is_ordered($primary, 'samples'), $step eq 'reorder_committed',
		"$step: in order only if committed");
	is_intact($primary, 'samples', $rows, $step);
	$primary->wait_for_catchup($standby);
	is_intact($standby, 'samples', $rows, "$step, on the standby");
}
like(slurp_file($primary->logfile), qr/left by an interrupted rewrite/,
	'there were files to remove');
$_->stop for $standby, $primary;

my $minimal = start_node('minimal',
	conf => "$conf\nwal_level = minimal\nmax_wal_senders = 0\n"
	  . "wal_skip_threshold = 0\nfsync = on");
create_scattered($minimal, 'samples');

# A file that we did not record is not ours, though no catalog row names it.
crash_at($minimal, 'reorder_indexed');
my $stray = $minimal->data_dir . '/'
  . sql($minimal, "SELECT pg_relation_filepath('samples')") =~ s/\d+$/999999/r;
append_to_file($stray, 'x');
recover($minimal);
is(orphans($minimal), '999999', 'only recorded files are removed');
unlink $stray;

crash_at($minimal, 'reorder_committed');
recover($minimal);
ok(is_ordered($minimal, 'samples'), 'minimal WAL: the new order survives');
is_intact($minimal, 'samples', $rows, 'minimal WAL');

# The first column's statistics look the same whether or not rows have moved.
sql($minimal, <<~'END');
	CREATE TABLE tenants AS
	SELECT g / 1000 AS tenant, g * 7919 % 1000 AS device FROM generate_series(1, 20000) g;
	CREATE TABLE unsampled AS TABLE tenants;
	ALTER TABLE unsampled ALTER device SET STATISTICS 0;
	ANALYZE tenants, unsampled;
	END
for my $step (qw(reorder_locked reorder_exclusive))
{
	crash_at($minimal, $step, propose_order($minimal, 'tenants', '(tenant, device)'));
	recover($minimal);
	ok(!is_active($minimal, 'tenants'), "$step: a sorted first column proves no commit");
}
crash_at($minimal, 'reorder_committed', propose_order($minimal, 'unsampled', '(device)'));
recover($minimal);
ok(is_active($minimal, 'unsampled'), 'a commit is known without statistics');
is(sql($minimal, "SELECT * FROM pg_ls_dir('query_booster') f WHERE f ~ 'orderings|rewrite'"),
	'', 'and no list of files stays');

done_testing();
