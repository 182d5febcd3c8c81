# A cycle works only on what has changed, and reuses what it has worked out.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;

srand($ENV{QB_SEED} // 1);

my $node = start_node(
	'main',
	conf => q{
query_booster.mode = recommend
log_min_messages = debug1
});

sub sql { return $node->safe_psql('postgres', shift); }

my $memo = $node->data_dir . '/query_booster/'
  . sql(q{SELECT oid FROM pg_database WHERE datname = 'postgres'}) . '.memo';

# Run a cycle.  Returns the advice, and the estimates that it reused and made.
sub advise
{
	my $offset = -s $node->logfile;

	run_cycle($node);
	my ($reused, $made) =
	  slurp_file($node->logfile, $offset) =~ /reused (\d+) estimates and made (\d+)/;
	return {
		reused => $reused,
		made => $made,
		advice => sql(
			'SELECT ddl, estimated_bytes, round(estimated_speedup::numeric, 1)
			 FROM query_booster.recommendations() ORDER BY 1')
	};
}

sql(<<~'SQL');
	CREATE TABLE orders AS
	SELECT n AS id, n * 7919 % 5003 AS customer, n * 31 % 211 AS shop,
		   md5(n::text) AS token, ARRAY[n % 977, n % 1009] AS tags
	FROM generate_series(1, 60000) n;
	CREATE TABLE returns AS TABLE orders;
	CREATE VIEW of_shop AS SELECT * FROM orders;
	VACUUM ANALYZE;
	SQL
for my $table (qw(orders returns))
{
	repeat($node, 4, "SELECT id FROM $table WHERE $_")
	  for 'customer = 5', q{upper(token) = 'A'}, 'tags @> ARRAY[7]';
}
repeat($node, 4, 'SELECT sum(id) FROM of_shop WHERE shop = 9');

my $first = advise();
like($first->{advice}, qr/gin \(tags\) WITH/, 'the first cycle gives advice');
is($first->{reused}, 0, 'with nothing to reuse');

my $second = advise();
is($second->{advice}, $first->{advice}, 'the second gives the same');
is($second->{made}, 0, 'from what the first worked out');

repeat($node, 4, 'SELECT id FROM returns WHERE shop = 9');
my $third = advise();
ok($third->{made} > 0 && $third->{reused} > $first->{made} / 2,
	"a new statement needs $third->{made} estimates, and $third->{reused} are reused");

# Whatever changes, the advice is what a fresh look gives.
my @changes = (
	'CREATE INDEX ON orders (customer)',
	'UPDATE returns SET customer = id; VACUUM returns',
	'INSERT INTO orders SELECT * FROM orders LIMIT 20000',
	'ALTER TABLE returns ALTER shop TYPE bigint',
	'ALTER TABLE returns ALTER customer SET (n_distinct = 3); ANALYZE returns',
	'CREATE OR REPLACE VIEW of_shop AS SELECT * FROM orders WHERE id < 50',
	'ALTER DATABASE postgres SET random_page_cost = 40',
	'ALTER TABLESPACE pg_default SET (random_page_cost = 100)',
	'ALTER DATABASE postgres SET cpu_tuple_cost = 0.05');
while (@changes)
{
	my ($change) = splice @changes, rand @changes, 1;

	sql("$change; SELECT pg_stat_force_next_flush()");
	my $reusing = advise();
	unlink $memo or BAIL_OUT("could not remove $memo: $!");
	is($reusing->{advice}, advise()->{advice}, "after $change");
}

my $bytes = -s $memo;
for (1 .. 3)
{
	sql('ANALYZE');
	advise();
}
cmp_ok(-s $memo, '<', 1.5 * $bytes, 'outdated estimates do not pile up');

sql('CALL query_booster.reset()');
ok(!-e $memo, 'reset() forgets them');

# The sum of the OID and the file number is the same for these two.
sql(<<~'SQL');
	ALTER TABLESPACE pg_default RESET (random_page_cost);
	ALTER DATABASE postgres RESET ALL;
	CREATE TABLE varied (k int, pad char(100));
	CREATE TABLE uniform (LIKE varied);
	SQL
sql(<<~'SQL');
	TRUNCATE varied;
	INSERT INTO varied SELECT n * 7919 % 100003, '' FROM generate_series(1, 50000) n;
	INSERT INTO uniform SELECT n * 7919 % 4999, '' FROM generate_series(1, 50000) n;
	VACUUM ANALYZE varied, uniform;
	SQL
repeat($node, 4, "SELECT * FROM $_ WHERE k = 5") for qw(varied uniform);
advise();
is( sql(q{SELECT count(DISTINCT estimated_bytes) FROM query_booster.recommendations()
		  WHERE kind = 'btree'}),
	2, 'tables that look alike do not share estimates');

ok(-e $memo, 'there is a memo');
sql('SET query_booster.save_constants = off; CALL query_booster.run()');
ok(!-e $memo, 'until save_constants is off');

sql('CALL query_booster.reset()');

# In the background, news on one table is no reason to advise on another.
repeat($node, 4, "SELECT id FROM $_ WHERE token = 'a'") for qw(orders returns);
my $both = advise();
my $offset = -s $node->logfile;
repeat($node, 1, q{SELECT id FROM returns WHERE token = 'a'});
set_config($node, 'query_booster.naptime' => '1s');
$node->wait_for_log(qr/reused \d+ estimates/, $offset);
my ($reused, $made) =
  slurp_file($node->logfile, $offset) =~ /reused (\d+) estimates and made (\d+)/;
cmp_ok($reused + $made, '<', 0.75 * $both->{made}, 'a table without news is passed over');

my $orphan = sql('SELECT min(id) FROM query_booster.recommendations()');
sql("CALL query_booster.ban($orphan); CALL query_booster.reset();
	 CALL query_booster.unban($orphan)");
ok( $node->poll_query_until(
		'postgres', 'SELECT count(*) = 0 FROM query_booster.recommendations()'),
	'a recommendation whose statements are forgotten is withdrawn');

done_testing();
