# Snapshots, old or shared, that a rewrite would betray.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Reorder      qw(:all);
use Test::More;

my $node = start_node('main', conf => 'query_booster.mode = recommend');
my ($one, $two) = map { $node->background_psql('postgres', on_error_stop => 0) } 1, 2;

sub state_of
{
	my ($id) = @_;

	return sql($node, "SELECT state, reason FROM query_booster.optimizations() WHERE id = $id");
}

sub rewrites { return scalar(() = slurp_file($node->logfile) =~ /: reordering public/g); }

# An old snapshot must not get away with a child of a deleted parent.
for my $case (
	[ 'REPEATABLE READ', 'DELETE FROM %s WHERE id = 50' ],
	[ 'SERIALIZABLE',    'UPDATE %s SET id = 0 WHERE id = 50' ])
{
	my ($level, $change) = @$case;
	my $table = lc $level =~ tr/ /_/r;

	create_scattered($node, $table);
	sql($node, "CREATE TABLE ${table}_child (id int REFERENCES $table)");
	my $id = propose_order($node, $table);
	my $done = rewrites();

	$one->query_safe("BEGIN ISOLATION LEVEL $level; SELECT 1");
	sql($node, sprintf $change, $table);
	reorder($node, $id);
	like(state_of($id), qr/^recommended\|.*recently dead rows/, "$level: dead rows put it off");
	is(rewrites(), $done, 'before any work');
	$one->query("INSERT INTO ${table}_child VALUES (50); COMMIT");
	like($one->{stderr}, qr/could not serialize/, 'the foreign key holds');
	$one->{stderr} = '';
	is(reorder($node, $id), 'ok', 'it goes ahead once the snapshot has ended');
}

# Nor may deleted rows' TOAST values come back to life.
create_scattered($node, 'documents');
my $id = propose_order($node, 'documents');
$one->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
sql($node, 'DELETE FROM documents WHERE id > 500');
reorder($node, $id);
$one->query_safe('COMMIT');
reorder($node, $id);
my $toast = sql($node, "SELECT reltoastrelid::regclass FROM pg_class WHERE relname = 'documents'");
ok(is_ordered($node, 'documents'), 'a table with deleted TOAST values is reordered');
is(sql($node, "VACUUM documents; SELECT count(DISTINCT chunk_id) FROM $toast"),
	10, 'and has only those of its rows');

# Dead and once-locked rows are no obstacle while other tables are busy.
create_scattered($node, 'ordinary');
$id = propose_order($node, 'ordinary');
sql($node, <<~'END');
	CREATE TABLE elsewhere AS SELECT 0 AS n;
	DELETE FROM ordinary WHERE id < 10;
	END
$one->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; UPDATE elsewhere SET n = 1');
sql($node, 'SELECT FROM ordinary WHERE id < 100 FOR UPDATE');
is(reorder($node, $id), 'ok', 'a transaction on another table does not put it off');
$one->query_safe('COMMIT');

# A copy by ranges of ctid, with no lock between the ranges.
create_scattered($node, 'copied');
$id = propose_order($node, 'copied');
my $export = 'BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_export_snapshot()';
my $snapshot = $one->query_safe($export);
my $import = "BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT '$snapshot'";
my $ids = sql($node, "$import; SELECT id FROM copied WHERE ctid < '(40,0)'; COMMIT");
my $done = rewrites();

reorder($node, $id);
like(state_of($id), qr/^recommended\|.*exported snapshot/, 'an exported snapshot puts it off');
$two->query_safe($import);
$one->query_safe('COMMIT');
like(reorder($node, $id), qr/exported snapshot/, 'also when only an importer is left');
is(rewrites(), $done, 'before any work');
$ids .= "\n" . $two->query_safe("SELECT id FROM copied WHERE ctid >= '(40,0)'; COMMIT");
is_deeply([ sort { $a <=> $b } split ' ', $ids ], [ 1 .. 5000 ], 'the copy has each row once');

my $run = start_reorder($node, $id, 'reorder_approved');
$one->query_safe($export);
like(finish_reorder($node, $run), qr/exported snapshot/, 'so does one from during the rewrite');
ok(!is_ordered($node, 'copied'), 'which is rolled back');
$one->query_safe('COMMIT');

sql($node, 'CREATE DATABASE other');
my $stranger = $node->background_psql('other');
$stranger->query_safe($export);
is(reorder($node, $id), 'ok', 'one in another database does not');

$_->quit for $one, $two, $stranger;
done_testing();
