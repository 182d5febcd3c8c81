# The registry follows what users do to our objects, and outlives its files.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use QueryBooster       qw(:all);
use QueryBoosterOrders qw(:all);
use Test::More;

my $node = start_node('main');
my $folder = $node->data_dir . '/query_booster';

sub sql
{
	my ($sql) = @_;

	return $node->safe_psql('postgres', $sql);
}

sub field
{
	my ($id, $column) = @_;

	return sql("SELECT $column FROM query_booster.optimizations() WHERE id = $id");
}

create_orders($node);
my $database = sql("SELECT oid FROM pg_database WHERE datname = 'postgres'");
my $journal = "$folder/$database.journal";
my $banned = tune_column($node, 'customer');
my $stale_journal = slurp_file($journal);
my $active = tune_column($node, 'product');

is( sql("SELECT string_agg(state, ' ') FROM query_booster.history() WHERE id = $active"),
	'recommended building trial active',
	'history has each change of state');
like(
	field($active, "obj_description(indexes[1], 'pg_class')"),
	qr/^query_booster v1 active btree id=$active [a-z0-9_=.,+ -]+$/,
	'the index carries its mark');
is(field($active, 'bytes = pg_relation_size(indexes[1])'), 't', 'and its size');
like(field($active, 'serves'), qr/product = \$1/, 'and what it serves');

my $locker = $node->background_psql('postgres');
$locker->query_safe('BEGIN; LOCK orders');
is(state_of($node, $active), 'active', 'listing does not wait for a lock');
$locker->quit;

sql("CALL query_booster.ban($banned)");

sub replace_journal
{
	my ($contents) = @_;

	unlink $journal, "$journal.damaged";
	append_to_file($journal, $contents);
	return;
}

my $good = slurp_file($journal);
my %damage = (
	'is empty' => [ '', 'truncated' ],
	'is cut short' => [ substr($good, 0, -9), 'length is wrong' ],
	'has a flipped bit' => [ $good ^ ("\0" x 99 . "\1"), 'checksum is wrong' ],
	'is something else' => [ 'x' x 100, 'not a query_booster file' ],
	'is newer' => [ $good | ("\0" x 7 . "\2"), 'format version 3' ]);
for my $what (sort keys %damage)
{
	my ($contents, $cause) = @{ $damage{$what} };

	replace_journal($contents);
	my (undef, $states, $warning) = $node->psql('postgres',
		'SELECT state FROM query_booster.optimizations() ORDER BY 1');
	like($warning, qr/setting aside.*$cause/s, "a journal that $what is reported");
	ok(-e "$journal.damaged" && !-e $journal, 'and set aside');
	is($states, "active\nbanned", 'and no decision is lost');
}

for my $bytes (7, 16, length($good) - 1)
{
	replace_journal($good . substr($good, 0, $bytes));
	is( join('|', $node->psql('postgres', "SELECT reason FROM query_booster.optimizations() WHERE id = $banned")),
		'0|banned by a person|', "an addition cut short after $bytes bytes is passed over");
}

replace_journal($stale_journal);
is(state_of($node, $banned) . ' ' . state_of($node, $active),
	'banned active', 'an old journal does not override the catalog');

sql('ALTER TABLE orders RENAME TO sales; ALTER TABLE sales RENAME product TO item');
unlink $journal;
send_lookups($node, 'customer', 'sales');
run_cycle($node);
is(sql(q{SELECT count(*) FROM pg_indexes WHERE indexdef LIKE '%sales%(customer)%'}),
	0, 'a ban holds after a rename, with no journal');
sql('ALTER TABLE sales RENAME item TO article');
run_cycle($node);
like(field($active, 'ddl'), qr/ON public\.sales USING btree \(article\)/,
	'the DDL follows renames');

sql('COMMENT ON INDEX ' . field($active, 'indexes[1]') . " IS 'mine'");
like(field($active, 'state, reason'), qr/^kept\|a user took it over/,
	'a new comment makes an index the user\'s');

my $dropped = tune_column($node, 'shop', 'sales');
sql('DROP INDEX ' . field($dropped, 'indexes[1]'));
send_lookups($node, 'shop', 'sales');
run_cycle($node);
like(field($dropped, 'state, reason'), qr/^reverted\|a user dropped it/,
	'an index that a user dropped is not built again');

my $migrated = tune_column($node, 'id', 'sales');
sql('ALTER TABLE sales ALTER id TYPE bigint; ANALYZE sales');
is(tune_column($node, 'id', 'sales'), $migrated, 'one lost to a migration is');

# Marks as a pair of indexes and two partitions would have them.  In mode
# auto these would be rebuilt.
set_config($node, 'query_booster.mode' => 'recommend');
sql(q{
	CREATE TABLE parted (a int, b int) PARTITION BY LIST (a);
	CREATE TABLE part1 PARTITION OF parted FOR VALUES IN (1);
	CREATE TABLE loose (LIKE parted);
	CREATE INDEX qb_part1 ON part1 (b);
	CREATE INDEX qb_main ON loose (a) WHERE b IS NULL;
	CREATE INDEX qb_overflow ON loose (b) WHERE b IS NOT NULL;
	COMMENT ON INDEX qb_part1 IS 'query_booster v1 active btree id=1';
	COMMENT ON INDEX qb_main IS 'query_booster v1 active btree id=1';
	COMMENT ON INDEX qb_overflow IS 'query_booster v1 active btree id=1 overflow'});
run_cycle($node);
my $pair = sql(q{SELECT id FROM query_booster.optimizations()
				 WHERE table_name = 'loose'::regclass});
isnt($pair, 1, 'an id that is in use on another table is replaced');
like(sql("SELECT obj_description('qb_overflow'::regclass)"),
	qr/ id=$pair .*overflow/, 'in the marks too');

sql(q{DROP INDEX qb_main; CREATE INDEX users ON ONLY parted (b);
	  ALTER INDEX users ATTACH PARTITION qb_part1});
run_cycle($node);
is(sql("SELECT count(*) FROM pg_indexes WHERE tablename = 'loose'"),
	0, 'an overflow index goes when a user drops its twin');
is(sql("SELECT obj_description('qb_part1'::regclass) IS NULL") . state_of($node, 1),
	'tkept', 'an adopted index loses its mark');
sql('DROP TABLE parted, loose');
set_config($node, 'query_booster.mode' => 'auto');

my $ledger = sql("SELECT obj_description('query_booster'::regnamespace, 'pg_namespace')");
sql("COMMENT ON SCHEMA query_booster IS 'query_booster v2 who knows'");
my (undef, undef, $error) =
  $node->psql('postgres', "CALL query_booster.ban($migrated)");
like($error, qr/written by a newer query_booster/,
	'a newer ledger is not overwritten');
sql("COMMENT ON SCHEMA query_booster IS \$\$$ledger\$\$; DROP TABLE sales");
run_cycle($node);
is( sql(q{SELECT count(*), obj_description('query_booster'::regnamespace, 'pg_namespace')
		  FROM query_booster.optimizations()}),
	'0|', 'a dropped table leaves nothing in the registry or the ledger');

done_testing();
