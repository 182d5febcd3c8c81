# How the worker builds and drops: names, places, rights, locks and standbys.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;

my $node = start_node(
	'main',
	init => [ allows_streaming => 1 ],
	conf => "allow_in_place_tablespaces = on\nwal_level = replica");

sub sql { my ($sql) = @_; return $node->safe_psql('postgres', $sql) }

# Make a table, and a workload that needs an index on it.
sub slow_table
{
	my ($table, $storage) = @_;

	sql("CREATE TABLE $table (a int, b text, c int) @{[ $storage // '' ]};
		 INSERT INTO $table SELECT n, n, n FROM generate_series(1, 30000) n;
		 ANALYZE $table");
	repeat($node, 8, sub { "SELECT * FROM $table WHERE a = $_[0]" });
	return;
}

sub about_indexes
{
	my ($table, $what) = @_;

	return sql(
		"SELECT $what FROM pg_index JOIN pg_class ON oid = indexrelid
		 WHERE indrelid = '$table'::regclass ORDER BY oid");
}

sub revert
{
	my ($table) = @_;
	my $id = sql(
		"SELECT id FROM query_booster.optimizations()
		 WHERE table_name = '$table'::regclass AND state = 'active'");

	return "CALL query_booster.revert($id);\n";
}

subtest "a build uses parallel workers within the server's limits" => sub {
	set_config($node, log_min_messages => 'debug1', min_parallel_table_scan_size => 0,
		maintenance_work_mem => '256MB');
	for my $limit (0 .. 2)
	{
		my $offset = -s $node->logfile;
		my $how = $limit ? "with request for $limit parallel" : 'serially';

		set_config($node, max_parallel_maintenance_workers => $limit);
		slow_table("workers_$limit");
		run_cycle($node);
		like(slurp_file($node->logfile, $offset),
			qr/building index "qb_workers_$limit\w+" on table "\w+" $how/, $how);
	}
	sql('CALL query_booster.remove_all()');
	set_config($node, log_min_messages => 'warning', min_parallel_table_scan_size => '8MB');
};

subtest 'names, owners, tablespaces and event triggers' => sub {
	my $odd = '"' . ("\xc3\xa4" x 30) . '; x"';

	sql(q{CREATE ROLE keeper; CREATE SCHEMA closed; CREATE SCHEMA other;
		  CREATE TABLESPACE side LOCATION ''});
	slow_table('closed.t', 'TABLESPACE side');
	slow_table('other.t');
	slow_table($odd);
	sql(q{ALTER TABLE closed.t OWNER TO keeper;
		  CREATE TABLE fired (tag text);
		  CREATE FUNCTION note() RETURNS event_trigger LANGUAGE plpgsql
			AS 'BEGIN INSERT INTO public.fired VALUES (TG_TAG); END';
		  CREATE EVENT TRIGGER starts ON ddl_command_start EXECUTE FUNCTION note();
		  CREATE EVENT TRIGGER drops ON sql_drop EXECUTE FUNCTION note();
		  ALTER EVENT TRIGGER starts ENABLE ALWAYS});
	run_cycle($node);

	is( about_indexes(
			'closed.t', 'relowner::regrole,
			(SELECT spcname FROM pg_tablespace t WHERE t.oid = reltablespace)'),
		'keeper|side',
		'an index has its table\'s owner and tablespace');
	like(about_indexes($odd, 'relname'), qr/^qb_(\xc3\xa4)+_a\w*_idx$/,
		'a long name is clipped between characters');
	isnt(about_indexes('closed.t', 'relname'), about_indexes('other.t', 'relname'),
		'names differ across schemas, so that tables can move');
	ok($node->log_contains(qr/query_booster: CREATE INDEX CONCURRENTLY qb_t_a\w+ ON closed\.t /),
		'the build is in the log');
	is(sql("SELECT relallvisible > 0 FROM pg_class WHERE oid = 'other.t'::regclass"),
		't', 'the visibility map was filled');

	sql('CALL query_booster.remove_all()');
	is(about_indexes('other.t', 'relname'), '', 'it is dropped again');
	is(sql('TABLE fired'), '', 'no event trigger ran with the worker\'s rights');
	sql('DROP FUNCTION note CASCADE;
		 DROP TABLE closed.t; DROP TABLESPACE side');
};

# Objects marked by hand on one partition are copied to its sibling.
subtest 'statistics, expressions and row-level security' => sub {
	my $mark = 'query_booster v1 active';

	sql(qq{
		CREATE EXTENSION pg_trgm;
		CREATE TABLE closed.p (k int, a int, b varchar(255)) PARTITION BY LIST (k);
		CREATE TABLE closed.p1 PARTITION OF closed.p FOR VALUES IN (1);
		CREATE TABLE closed.p2 PARTITION OF closed.p FOR VALUES IN (2);
		ALTER TABLE closed.p ENABLE ROW LEVEL SECURITY;
		ALTER TABLE closed.p2 OWNER TO keeper;
		INSERT INTO closed.p SELECT 2, n % 10, n % 10 FROM generate_series(1, 100) n;
		SET search_path = closed, public;
		CREATE STATISTICS qb_1 ON a, b FROM p1;
		CREATE STATISTICS qb_2 ON (b::int) FROM p1;
		CREATE INDEX qb_3 ON p1 (lower(b));
		CREATE INDEX qb_4 ON p1 USING gin (b gin_trgm_ops);
		CREATE INDEX qb_5 ON p1 (a) WHERE b = 'secret';
		COMMENT ON STATISTICS qb_1 IS '$mark statistics id=1 by_person';
		COMMENT ON STATISTICS qb_2 IS '$mark statistics id=2 by_person';
		COMMENT ON INDEX qb_3 IS '$mark expression id=3 by_person';
		COMMENT ON INDEX qb_4 IS '$mark gin id=4 by_person';
		COMMENT ON INDEX qb_5 IS '$mark partial id=5 by_person'});
	run_cycle($node);

	is( sql(q{SELECT attnames, statistics_owner, n_distinct IS NOT NULL
			  FROM pg_stats_ext WHERE tablename = 'p2'}),
		'{a,b}|keeper|t',
		'safe statistics are computed, and belong to the table\'s owner');
	is( sql(q{SELECT string_agg(substring(pg_get_indexdef(indexrelid, 1, true), '\w+\(b[:\w]*\)'),
								' ' ORDER BY indexrelid), count(indpred)
			  FROM pg_index WHERE indrelid = 'closed.p2'::regclass}),
		'lower(b::text) ROW(b)|0',
		'no predicate shows a value under row-level security');
	is(sql("SELECT n_distinct FROM pg_stats WHERE tablename LIKE 'qb_p2%'"),
		10, 'an indexed expression has statistics');

	is(sql("SELECT count(*) FROM pg_statistic_ext WHERE stxname = 'qb_2'"),
		0, 'statistics that could fail an ANALYZE are retired');

	# This is the lock that pg_dump holds while it reads definitions.
	my $dump = $node->background_psql('postgres');
	my $caller = $node->background_psql('postgres');

	$dump->query_safe('BEGIN; LOCK closed.p IN ACCESS SHARE MODE');
	$caller->query_until(qr/calling/,
		"\\echo calling\nCALL query_booster.revert(1);\n");
	wait_until($node,
		"SELECT count(*) = 1 FROM pg_stat_activity WHERE query = 'waiting for other transactions'");
	is(sql('SELECT count(*) FROM pg_statistic_ext'), 2, 'statistics outlast a dump');
	$dump->quit;
	$caller->quit;
	is(sql('SELECT stxname FROM pg_statistic_ext'), '', 'and are then dropped');
	sql('DROP TABLE closed.p');
};

subtest 'a table that is being vacuumed' => sub {
	my $vacuum = $node->background_psql('postgres');

	slow_table('busy');
	set_config($node, log_lock_waits => 'on', deadlock_timeout => '10ms');
	$vacuum->query_safe('BEGIN; LOCK busy IN SHARE UPDATE EXCLUSIVE MODE');
	run_cycle($node);
	is(about_indexes('busy', 'relname'), '', 'gets no index yet');
	ok(!$node->log_contains(qr/still waiting for ShareUpdateExclusiveLock/),
		'we never queue, which would cancel an autovacuum');
	$vacuum->quit;

	run_cycle($node);
	is(about_indexes('busy', 'indisvalid'), 't', 'and gets it afterwards');
};

subtest 'max_table_size' => sub {
	slow_table('big');
	set_config($node, 'query_booster.max_table_size' => '1MB');
	run_cycle($node);
	is(about_indexes('big', 'relname'), '', 'holds a build back');
	like(sql("SELECT reason FROM query_booster.optimizations() WHERE table_name = 'big'::regclass"),
		qr/max_table_size/, 'and is named as the reason');
	set_config($node, 'query_booster.max_table_size' => '1GB');
	run_cycle($node);
	is(about_indexes('big', 'indisvalid'), 't', 'until it is raised');
};

$node->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'base', has_streaming => 1);
$standby->append_conf(
	'postgresql.conf', "hot_standby_feedback = on
	wal_receiver_status_interval = 1s
	max_standby_streaming_delay = 0");
$standby->start;

subtest 'a drop' => sub {
	my $reader = $standby->background_psql('postgres');
	my $caller = $node->background_psql('postgres');

	$node->wait_for_catchup($standby);
	$reader->query_safe(
		'BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT * FROM big WHERE a = 1');
	wait_until($node,
		'SELECT count(backend_xmin) = 1 FROM pg_stat_replication');

	$caller->query_until(qr/calling/, "\\echo calling\n" . revert('big'));
	wait_until($node,
		"SELECT NOT indislive FROM pg_index WHERE indrelid = 'big'::regclass");
	$node->wait_for_catchup($standby);
	is($reader->query_safe('SELECT c FROM big WHERE a = 7; COMMIT'),
		7, 'does not cancel a standby\'s transaction that used the index');

	$caller->quit;
	$reader->quit;
	is(about_indexes('big', 'relname'), '', 'and ends once that is over');
};

subtest 'remove_all()' => sub {
	sql('CALL query_booster.remove_all()');
	is(about_indexes('busy', 'relname'), '', 'waits for the standby\'s report');
};

subtest 'max_replication_lag' => sub {
	set_config($node, 'query_booster.max_replication_lag' => '500kB');
	$standby->safe_psql('postgres', 'SELECT pg_wal_replay_pause()');
	slow_table('lagging');
	run_cycle($node);
	is(about_indexes('lagging', 'relname'), '', 'holds a build back');

	$standby->safe_psql('postgres', 'SELECT pg_wal_replay_resume()');
	$node->wait_for_catchup($standby);
	run_cycle($node);
	is(about_indexes('lagging', 'indisvalid'), 't', 'until the standby catches up');
};

done_testing();
