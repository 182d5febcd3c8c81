# While the worker waits for other transactions it holds back nobody's vacuum,
# and what it was doing gets done once they are over.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;

my $node = start_node('main');
my $worker = "pg_stat_activity WHERE backend_type = 'query_booster worker'";
my $caller = $node->background_psql('postgres', on_error_stop => 0);
my $blocker = $node->background_psql('postgres');
my $other = $node->background_psql('postgres');

sub sql { my ($sql) = @_; return $node->safe_psql('postgres', $sql) }

sub call
{
	my ($procedure) = @_;

	$caller->{stderr} = '';
	$caller->query_until(qr/sent/, "\\echo sent\nCALL query_booster.$procedure;\n\\echo returned\n");
	return;
}

sub outcome
{
	$caller->query_until(qr/returned/, '');
	return $caller->{stderr};
}

# Its state as "live|ready|valid".
sub our_index
{
	return sql("SELECT indislive, indisready, indisvalid FROM pg_index WHERE indrelid = 't'::regclass");
}

sub waits_harmlessly
{
	my ($index, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	wait_until($node, "SELECT count(*) = 1 FROM $worker AND query = 'waiting for other transactions'");
	is( sql(
			"SELECT backend_xmin, backend_xid,
				(SELECT count(*) FROM pg_locks l WHERE l.pid = pg_stat_activity.pid AND locktype = 'relation')
			 FROM $worker") . ' ' . our_index(),
		"||0 $index",
		"$name with no snapshot and no lock");
	is(($node->psql('postgres', 'VACUUM (SKIP_LOCKED, TRUNCATE false) t'))[2], '', '... so vacuum gets the table');
	return;
}

sub make_work
{
	sql('CALL query_booster.remove_all()');
	repeat($node, 8, sub { "SELECT * FROM t WHERE k = $_[0]" });
	return;
}

# Have the blocker begin only once the worker is past its wait for a turn.
sub block_in_mid_build
{
	my ($statement) = @_;

	make_work();
	stop_at($node, 'build_locked');
	call('run()');
	wait_for_stop_point($node, 'build_locked');
	$blocker->query_safe($statement);
	resume($node);
	return;
}

sub is_sound
{
	my ($name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	like(outcome(), qr/is active/, $name);
	is(sql("SELECT count(bt_index_parent_check(indexrelid, true)) FROM pg_index WHERE indrelid = 't'::regclass"),
		1, '... with every row in it');
	return;
}

sub revert
{
	return call('revert(' . sql("SELECT id FROM query_booster.optimizations() WHERE state = 'active'") . ')');
}

sql(<<~'SQL');
	CREATE EXTENSION amcheck;
	CREATE TABLE t (id int, k int) WITH (fillfactor = 80);
	INSERT INTO t SELECT n, n % 9973 FROM generate_series(1, 50000) n;
	VACUUM ANALYZE t;
	SQL

subtest 'a build' => sub {
	make_work();
	$blocker->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
	call('run()');
	waits_harmlessly('', 'waits for an old snapshot');
	$blocker->query_safe('COMMIT');
	is_sound('and is then done');
};

subtest 'a drop' => sub {
	my @readers = ($blocker, $other);

	$blocker->query_safe('BEGIN; SELECT FROM t LIMIT 1');
	revert();
	for my $stage ('t|t|t', 't|t|f', 'f|f|f')
	{
		wait_until($node,
			"SELECT concat_ws('|', indislive, indisready, indisvalid) = '$stage'
			 FROM pg_index WHERE indrelid = 't'::regclass");
		waits_harmlessly($stage, "waits for a reader at $stage");

		# Each stage meets a reader that began during the one before.
		$readers[1]->query_safe('BEGIN; SELECT FROM t LIMIT 1');
		$readers[0]->query_safe('COMMIT');
		@readers = reverse @readers;
	}
	unlike(outcome(), qr/ERROR/, 'and ends');
	is(our_index(), '', 'with the index gone');
	$readers[0]->query_safe('COMMIT');
};

subtest 'a build that meets transactions on its way' => sub {
	block_in_mid_build('BEGIN; UPDATE t SET k = k + 1 WHERE id % 100 = 1');
	waits_harmlessly('t|f|f', 'waits for a writer before it fills the index');

	$other->query_safe('BEGIN; UPDATE t SET k = k + 1 WHERE id % 100 = 2; INSERT INTO t VALUES (0, 0)');
	$blocker->query_safe('COMMIT');
	wait_until($node, "SELECT indisready FROM pg_index WHERE indrelid = 't'::regclass");
	waits_harmlessly('t|t|f', 'for one before it checks it');

	$blocker->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
	sql('DELETE FROM t WHERE id % 100 = 3');
	$other->query_safe('COMMIT');
	wait_until($node,
		"SELECT phase = 'waiting for old snapshots' FROM pg_stat_progress_create_index");
	waits_harmlessly('t|t|f', 'and for a snapshot');
	$blocker->query_safe('COMMIT');
	is_sound('and is then done');
};

subtest 'a table that is rewritten during the wait' => sub {
	block_in_mid_build('BEGIN; INSERT INTO t VALUES (0, 0)');
	waits_harmlessly('t|f|f', 'the build waits');
	$blocker->query_safe('ALTER TABLE t ADD r float8 DEFAULT random(); COMMIT');
	like(outcome(), qr/will be tried again/, 'and is given up');
	is(our_index(), '', 'leaving nothing');
	call('run()');
	is_sound('until the next cycle');
};

subtest 'a mark that a user has locked' => sub {
	my $index = sql("SELECT indexrelid::regclass FROM pg_index WHERE indrelid = 't'::regclass");

	$blocker->query_safe("BEGIN; ALTER INDEX $index SET (fillfactor = 50)");
	revert();
	like(outcome(), qr/lock timeout/, 'is not waited for with a snapshot');
	$blocker->query_safe('ROLLBACK');
};

# The old index's drop waits for the reader, and so does the other's build.
subtest 'run()' => sub {
	make_work();
	sql("CREATE INDEX qb_old ON t (id);
		 COMMENT ON INDEX qb_old IS 'query_booster v1 active btree id=1'");
	stop_at($node, 'drop_start');
	call('run()');
	wait_for_stop_point($node, 'drop_start');
	$blocker->query_safe('BEGIN; INSERT INTO t VALUES (0, 0)');
	resume($node);
	like(outcome(), qr/will be tried again/, 'does not wait for ever');
	like(sql('EXPLAIN SELECT * FROM t WHERE id = 1'), qr/qb_t_id_idx/, 'a rebuilt index is in service');
	like(sql("SELECT obj_description('qb_old'::regclass)"), qr/ trial /, 'and the old one hidden');

	$blocker->query_safe('COMMIT');
	like(run_cycle($node), qr/is active/, 'the next does the work');
	is(our_index(), "t|t|t\nt|t|t", 'and the drop');
};

$_->quit for $caller, $blocker, $other;
done_testing();
