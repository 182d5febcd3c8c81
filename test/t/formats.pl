# The saved sample of each stored format still means what it did.
use strict;
use warnings FATAL => 'all';

use File::Copy qw(copy);
use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;

my $node = start_node('main', extension => 0);
my $folder = $node->data_dir . '/query_booster';
my ($mark, $ledger) =
  map { slurp_file("test/samples/$_.v1") =~ s/\n\z//r } qw(mark ledger);

# The journal names its table by OID: the first that a new cluster hands out.
$node->safe_psql(
	'postgres', qq{
	CREATE TABLE orders (id int, customer int, product int);
	CREATE EXTENSION query_booster;
	CREATE INDEX qb_orders ON orders (customer);
	COMMENT ON INDEX qb_orders IS '$mark';
	COMMENT ON SCHEMA query_booster IS '$ledger'});
is( $node->safe_psql(
		'postgres', q{
		SELECT id, table_name, state, ddl, before_ms
		FROM query_booster.optimizations() ORDER BY id}),
	"68877775|orders|active|CREATE INDEX CONCURRENTLY ON public.orders USING btree (customer);|2.26846\n"
	  . '487729978|orders|banned|CREATE INDEX CONCURRENTLY ON public.orders USING btree (product);|5.38653',
	'a mark and a ledger of version 1');

my $database = $node->safe_psql('postgres',
	"SELECT oid FROM pg_database WHERE datname = 'postgres'");
mkdir $folder;
for my $file (qw(journal tracks findings))
{
	copy("test/samples/$file.v1", "$folder/$database.$file")
	  or BAIL_OUT("could not copy the sample $file: $!");
}
is( $node->safe_psql(
		'postgres', q{
		SELECT state, reason, plan_before, last_used < since + '1 min',
			(SELECT count(*) FROM query_booster.history())
		FROM query_booster.optimizations() WHERE id = 487729978}),
	'banned|banned by a person|Seq Scan on orders|t|9',
	'a journal of version 1');
like(
	$node->safe_psql('postgres', 'SELECT * FROM query_booster.findings()'),
	qr/^unused_data\|orders\|\|Written and never read.*: note\./,
	'findings of version 1');

my ($status, undef, $warnings) =
  $node->psql('postgres', 'SELECT query_booster.report()');
is("$status$warnings", '0', 'tracks of version 1 are read to their last byte');

# Bans are recognized by signatures, and people's scripts hold ids.
$node->safe_psql('postgres',
	'INSERT INTO orders SELECT n * 7919 % 50021 FROM generate_series(1, 50000) AS n;
	 ALTER TABLE orders ADD note char(60) DEFAULT 1;
	 UPDATE orders SET product = id % 9973; VACUUM FULL ANALYZE orders');
is( $node->safe_psql(
		'postgres', q{
		COMMENT ON SCHEMA query_booster IS NULL;
		SELECT id FROM query_booster.advise('SELECT * FROM orders WHERE product = 1')
		WHERE kind = 'btree'}),
	487729978,
	'the same change still gets the same id');

done_testing();
