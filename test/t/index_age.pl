# A snapshot that a build could not wait for does not read through the index,
# which lacks the rows that were deleted in between.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;

my $node = start_node('main', init => [ allows_streaming => 1 ]);

sub sql { my ($sql) = @_; return $node->safe_psql('postgres', $sql) }

sql(<<~'SQL');
	CREATE TABLE t (id int, k int);
	INSERT INTO t SELECT n, n % 10000 FROM generate_series(1, 50000) n;
	VACUUM ANALYZE t;
	SQL

sub is_whole
{
	my ($reader, $k) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$reader->query_safe("PREPARE lookup AS SELECT count(id) FROM t WHERE k = $k");
	is($reader->query_safe('EXECUTE lookup'), 5, 'finds its rows');
	$reader->query_safe('COMMIT');
	like($reader->query_safe('EXPLAIN EXECUTE lookup'), qr/qb_/, 'and the next uses the index');
	$reader->quit;
	return;
}

subtest 'an imported snapshot' => sub {
	my ($exporter, $reader, $builder) = map { $node->background_psql('postgres') } 1 .. 3;
	my $snapshot = $exporter->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_export_snapshot()');

	sql('DELETE FROM t WHERE k = 7');
	$builder->query_until(qr/sent/, "\\echo sent\nCREATE INDEX CONCURRENTLY qb_k ON t (k);\n");
	wait_until($node, "SELECT count(*) = 1 FROM pg_locks WHERE locktype = 'virtualxid' AND NOT granted");
	$reader->query_safe("BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT '$snapshot'");
	$exporter->query_safe('COMMIT');
	$builder->query_safe("COMMENT ON INDEX qb_k IS 'query_booster v1 active btree id=1'");
	is_whole($reader, 7);
	$_->quit for $exporter, $builder;
	sql('CALL query_booster.remove_all()');
};

subtest 'a snapshot on a standby' => sub {
	my $standby = PostgreSQL::Test::Cluster->new('standby');

	$node->backup('base');
	$standby->init_from_backup($node, 'base', has_streaming => 1);
	$standby->append_conf('postgresql.conf', 'hot_standby_feedback = on');
	$standby->start;
	$node->wait_for_catchup($standby);

	my $reader = $standby->background_psql('postgres');

	$reader->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
	wait_until($node, 'SELECT backend_xmin IS NOT NULL FROM pg_stat_replication');
	sql('DELETE FROM t WHERE k = 8');
	repeat($node, 8, sub { "SELECT * FROM t WHERE k = $_[0]" });
	like(run_cycle($node), qr/is active/, 'is older than an index');
	$node->wait_for_catchup($standby);
	is_whole($reader, 8);
};

done_testing();
