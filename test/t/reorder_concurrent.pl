# Reordering while others read, write, lock and vacuum the table.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Reorder      qw(:all);
use Test::More;

my $node = start_node('main', conf => 'query_booster.mode = recommend');
my $one = $node->background_psql('postgres', on_error_stop => 0);
my $two = $node->background_psql('postgres', on_error_stop => 0);

# What a statement that should fail complains of.
sub error_of
{
	my ($session, $statement) = @_;

	$session->query("$statement; ROLLBACK");
	my $error = $session->{stderr};
	$session->{stderr} = '';
	return $error;
}

# A new table, its rows' digest and the id of its ordering.
sub prepare
{
	my ($table) = @_;

	create_scattered($node, $table);
	return sql($node, checksum($table)), propose_order($node, $table);
}

sub wait_for_phase
{
	my ($phase) = @_;

	wait_until($node, "SELECT count(*) = 1 FROM pg_stat_activity WHERE query LIKE '$phase%'");
	return;
}

my ($rows, $id) = prepare('busy');
sql($node, 'CREATE TABLE child (id int REFERENCES busy)');
my @rivals = (
	"BEGIN; INSERT INTO busy VALUES (0, 0, 0, ''); ROLLBACK",
	'SELECT count(*) FROM busy; UPDATE busy SET n = n WHERE id = 50',
	'SELECT FROM busy WHERE id = 1 FOR SHARE',
	'INSERT INTO child VALUES (2)',
	'VACUUM busy',
	'ALTER TABLE busy ALTER n SET DEFAULT 0');

# At each step readers go on, and the worker gives way to everyone else.
for my $step (@STEPS)
{
	my $run = start_reorder($node, $id, $step);

	is(sql($node, 'BEGIN; LOCK busy IN ACCESS SHARE MODE NOWAIT; ' . checksum('busy')),
		$rows, "$step: a reader does not wait");
	ok(!is_ordered($node, 'busy'), "$step: and sees the old order");
	sql($node, "SELECT pg_cancel_backend($run->{worker})");
	finish_psql($run);

	for my $rival (@rivals)
	{
		my $offset = -s $node->logfile;

		$run = start_apply($node, $id);
		$node->wait_for_log(qr/stopped at "$step"/, $offset);
		is(finish_psql(start_psql($node, $rival)), 'ok', "$step: $rival");
		like(finish_psql($run), qr/gave way|waiting to write/, "$step: the worker gave way");
	}
	is_intact($node, 'busy', $rows, $step);
}

my $toast = sql($node,
	"SELECT reltoastrelid::regclass FROM pg_class WHERE relname = 'busy'");
for my $rival ("VACUUM $toast", 'ALTER INDEX busy_plot RENAME TO renamed',
	'GRANT SELECT ON busy TO PUBLIC')
{
	my $run = start_reorder($node, $id, 'reorder_swapped');

	is(finish_psql(start_psql($node, $rival)), 'ok', $rival);
	like(finish_psql($run), qr/gave way|waiting to write/, 'the worker gave way');
}
resume($node);

$one->query_safe('BEGIN; SELECT FROM busy WHERE id = 1 FOR KEY SHARE');
like(reorder($node, $id), qr/being written/, 'a locked row puts it off');
$one->query_safe('COMMIT');

# A reader who is in the way keeps all its rights while the worker waits.
$one->query_safe('BEGIN; SELECT count(*) FROM busy');
my $run = start_apply($node, $id);
wait_for_phase('waiting for readers');
is( sql($node, <<~'END'), '||0', 'it waits with no snapshot, transaction ID or lock');
	SELECT backend_xmin, backend_xid,
		   (SELECT count(*) FROM pg_locks l WHERE l.pid = a.pid AND locktype = 'relation')
	FROM pg_stat_activity a WHERE query LIKE 'waiting for readers%'
	END
is(finish_psql(start_psql($node, 'LOCK busy IN ACCESS SHARE MODE NOWAIT; SELECT 1')),
	'ok', 'NOWAIT, as in a parallel dump, succeeds');
is($one->query_safe('UPDATE busy SET n = n WHERE id = 1 RETURNING id'),
	1, 'a reader can go on to write');
like(finish_psql($run), qr/being written/, 'and the worker gives up');
$one->query_safe('COMMIT');

# So does one who comes during the rewrite.
$run = start_reorder($node, $id, 'reorder_approved');
$one->query_safe('BEGIN; SELECT count(*) FROM busy');
like(finish_reorder($node, $run), qr/no moment/, 'a reader who stays is not waited for');
$one->query_safe('COMMIT');
$run = start_reorder($node, $id, 'reorder_approved');
is($one->query_safe('BEGIN; SELECT FROM busy LIMIT 0; UPDATE busy SET n = n WHERE id = 1 RETURNING id; COMMIT'),
	1, 'it too can go on to write');
like(finish_reorder($node, $run), qr/gave way|waiting to write/, 'and the worker gives way');

# A cursor finishes on the old files, and a cached plan moves to the new.
$two->query_safe(<<~'END');
	PREPARE lookup AS SELECT sum(length(note)) FROM busy WHERE plot = 950
	END
my $answer = $two->query_safe('EXECUTE lookup');
$one->query_safe('BEGIN; DECLARE c CURSOR FOR TABLE busy; MOVE 10 c');
$run = start_apply($node, $id);
wait_for_phase('waiting for readers');
is($one->query_safe("MOVE ALL c;\n\\echo :ROW_COUNT\nCOMMIT"),
	4990, 'an open cursor reads every row');
is(finish_psql($run), 'ok', 'and the worker commits once it is closed');
ok(is_ordered($node, 'busy'), 'the table is in order');
is($two->query_safe('EXECUTE lookup'), $answer, 'a prepared statement goes on');
is_intact($node, 'busy', $rows, 'in the end');

# An older snapshot sees what it did, and meets the same conflicts.
($rows, $id) = prepare('repeatable');
$one->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
sql($node, <<~'END');
	UPDATE repeatable SET plot = 999 - plot, note = note || 'x' WHERE id % 25 = 0;
	DELETE FROM repeatable WHERE id % 70 = 0;
	INSERT INTO repeatable VALUES (0, 0, 0, 'new');
	END
my $new_rows = sql($node, checksum('repeatable'));
like(reorder($node, $id), qr/recently dead/, 'an older snapshot that sees dead rows puts it off');
is($one->query_safe(checksum('repeatable')), $rows, 'and sees every old row');
is($one->query_safe('SET enable_seqscan = off; SELECT count(plot) FROM repeatable'),
	5000, 'through an index too');
like(
	error_of($one, 'UPDATE repeatable SET n = 1 WHERE id = 25'),
	qr/could not serialize access due to concurrent update/,
	'it cannot update a row that has changed');
$one->query_safe('RESET enable_seqscan');
is(reorder($node, $id), 'ok', 'until it has ended');
is_intact($node, 'repeatable', $new_rows, 'with dead rows');

# Write skew across the rewrite.  The first reader's predicate locks outlive
# its commit, and name a row of the old file.  A DELETE meets no other lock.
($rows, $id) = prepare('skewed');
sql($node, 'CREATE TABLE other AS SELECT 0 AS n');
$two->query_safe('BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT n FROM other');
$run = start_reorder($node, $id, 'reorder_approved');
$one->query_safe(<<~'END');
	BEGIN ISOLATION LEVEL SERIALIZABLE;
	SELECT n FROM skewed WHERE id = 7;
	UPDATE other SET n = 1;
	COMMIT
	END
is(finish_reorder($node, $run), 'ok', 'reordered between serializable transactions');
like(
	error_of($two, 'DELETE FROM skewed WHERE id = 7'),
	qr{read/write dependencies},
	'write skew is still caught');

# GRANT takes no lock on the table, and so can meet the commit itself.
($rows, $id) = prepare('granted');
$run = start_reorder($node, $id, 'reorder_exclusive');
my $launcher = sql($node,
	"SELECT pid FROM pg_stat_activity WHERE backend_type = 'query_booster launcher'");
suspend($node, $launcher);
my $grant = start_psql($node, 'GRANT SELECT ON granted TO PUBLIC');
wait_until($node, 'SELECT count(*) = 1 FROM pg_locks WHERE NOT granted');
resume($node);
is(finish_psql($grant), 'ok', 'a GRANT that waits for the commit succeeds');
kill 'CONT', $launcher;
finish_psql($run);
ok(is_ordered($node, 'granted'), 'and so does the commit');

# Readers that always overlap leave no gap unless one is made.
($rows, $id) = prepare('overlapped');
my $script = $node->basedir . '/reader.sql';
append_to_file($script, 'SELECT pg_sleep(0.01 + random() * 0.01) FROM overlapped LIMIT 1');
my $readers = IPC::Run::start(
	[ qw(pgbench -n -c 12 -T 600 -f), $script, $node->connstr('postgres') ],
	'>&', \my $reader_output);
wait_until($node, <<~'END');
	SELECT count(*) = 12 FROM pg_locks WHERE relation = 'overlapped'::regclass
	END

# The gate is brief, and a busy machine may keep a reader from reaching it.
my $outcome = 'no moment';
for (1 .. 20)
{
	$outcome = reorder($node, $id) if $outcome =~ /no moment/;
}
is($outcome, 'ok', 'reordered under readers that leave no gap');
$readers->kill_kill;
unlike($reader_output, qr/error/i, 'none of them failed');
is_intact($node, 'overlapped', $rows, 'under readers');

# Slow readers that come during the rewrite keep the gate from working.  The
# quick ones then pause once, and not again and again.
($rows, $id) = prepare('paused');
$run = start_reorder($node, $id, 'reorder_approved');
my $slow_script = $node->basedir . '/slow_reader.sql';
append_to_file($slow_script, 'SELECT pg_sleep(0.5 + random() * 0.2) FROM paused LIMIT 1');
$readers = IPC::Run::start(
	[ qw(pgbench -n -c 8 -T 600 -f), $slow_script, $node->connstr('postgres') ],
	'>&', \$reader_output);
wait_until($node, "SELECT count(*) > 8 FROM pg_locks WHERE relation = 'paused'::regclass");
my $quick = start_psql($node, <<~"END");
	DO \$\$
	DECLARE
		started timestamptz;
		pauses int := 0;
	BEGIN
		WHILE EXISTS (SELECT FROM pg_locks WHERE pid = $run->{worker} AND relation = 'paused'::regclass)
		LOOP
			PERFORM pg_sleep(0.005) FROM paused LIMIT 1;
			started := clock_timestamp();
			COMMIT;
			pauses := pauses + (clock_timestamp() > started + '35 ms')::int;
		END LOOP;
		ASSERT pauses < 10, pauses || ' pauses';
	END \$\$
	END
wait_until($node, "SELECT count(*) = 1 FROM pg_stat_activity WHERE query LIKE 'DO %'");
like(finish_reorder($node, $run), qr/no moment/, 'slow readers that overlap put it off');
is(finish_psql($quick), 'ok', 'and the pause in commits does not recur');
$readers->kill_kill;

# In a maintenance window the writer waits instead, and loses no deadlock.
($rows, $id) = prepare('windowed');
set_config($node, 'query_booster.maintenance_window' => '00:00-24:00');
$run = start_reorder($node, $id, 'reorder_approved');
$one->query_safe('BEGIN; SELECT count(*) FROM windowed');
resume($node);
is($one->query_safe('UPDATE windowed SET n = n WHERE id = 1 RETURNING id; COMMIT'),
	1, 'in a window too, a reader can go on to write');
is(finish_psql($run), 'ok', 'and the worker gets its turn');
is_intact($node, 'windowed', $rows, 'in a window');

$_->quit for $one, $two;
done_testing();
