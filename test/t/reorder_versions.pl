# Row versions that reach the copy, or keep it waiting, by less common roads.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Reorder      qw(:all);
use Test::More;

my $node = start_node('main', conf => <<~'END');
	query_booster.mode = recommend
	max_prepared_transactions = 1
	maintenance_work_mem = 256MB
	log_min_messages = debug1
	END
my ($old, $one, $two) = map { $node->background_psql('postgres') } 1 .. 3;

create_scattered($node, 'shared');
sql($node, <<~'END');
	ALTER TABLE shared SET (parallel_workers = 2);
	CREATE INDEX shared_slot ON shared ((plot + n));
	END
my $lookups = <<~'END';
	SET enable_seqscan = off;
	SELECT count(*), sum(id + n) FROM shared WHERE plot >= 0;
	SELECT count(*), sum(id + n) FROM shared WHERE plot + n >= 0;
	SELECT count(id) FROM shared
	END
my $id = propose_order($node, 'shared');
$old->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
my ($old_rows, $old_answers) = map { sql($node, $_) } checksum('shared'), $lookups;

# Multixacts of lockers alone, with an update, and with one that rolled back.
$_->query_safe('BEGIN; SELECT FROM shared WHERE id <= 300 FOR KEY SHARE') for $one, $two;
sql($node, <<~'END');
	UPDATE shared SET n = 1 WHERE id <= 100;
	BEGIN; UPDATE shared SET n = 2 WHERE id BETWEEN 50 AND 200; ROLLBACK;
	END
$_->query_safe('COMMIT') for $one, $two;

sql($node, "BEGIN; DELETE FROM shared WHERE id % 9 = 0; PREPARE TRANSACTION 'p'");
like(reorder($node, $id), qr/being written/, 'a prepared writer puts it off');
sql($node, "COMMIT PREPARED 'p'");

like(reorder($node, $id), qr/recently dead rows/, 'and then its dead rows do');
is($old->query_safe(checksum('shared')), $old_rows, 'an older snapshot keeps its rows');
is($old->query_safe("$lookups; COMMIT"), $old_answers, 'through each index too');

# Rows that it cannot see yet are no obstacle.
$old->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
($old_rows, $old_answers) = map { sql($node, $_) } checksum('shared'), $lookups;
sql($node, "INSERT INTO shared SELECT -id, plot, n, note FROM shared WHERE id % 10 = 0");
my ($rows, $answers) = map { sql($node, $_) } checksum('shared'), $lookups;
sql($node, "BEGIN; SELECT count(*) FROM shared; PREPARE TRANSACTION 'p'");
my $run = start_apply($node, $id);
wait_until($node, "SELECT count(*) = 1 FROM pg_stat_activity WHERE query LIKE 'waiting for readers%'");
sql($node, "COMMIT PREPARED 'p'");
is(finish_psql($run), 'ok', 'a prepared reader only delays it');

like(slurp_file($node->logfile), qr/building index "pg_temp_\d+".* parallel worker/,
	'the indexes were built in parallel');
is($old->query_safe(checksum('shared')), $old_rows, 'an older snapshot gets no new rows');
is($old->query_safe($lookups), $old_answers, 'through each index too');
is(sql($node, $lookups), $answers, 'and so does a new one');
$_->quit for $old, $one, $two;

sql($node, 'VACUUM FREEZE shared');
is_intact($node, 'shared', $rows, 'once the old versions are gone');

done_testing();
