# An index of ours has its first key wrapped, and serves as a plain one would.
# Those of an earlier release are rebuilt, or retired if they are not safe.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;

my $node = start_node('main');

sub sql { my ($sql) = @_; return $node->safe_psql('postgres', $sql) }

my $last_id = 0;

# As release 0.1 made them, less the journal.
sub released_index
{
	my ($table, $kind, $definition, $flags) = @_;
	my $id = ++$last_id;

	sql("CREATE INDEX qb_old_$id ON $table $definition;
		 COMMENT ON INDEX qb_old_$id IS 'query_booster v1 active $kind id=$id@{[ $flags // '' ]}'");
	return $id;
}

sub about
{
	my ($id, $what) = @_;
	return sql("SELECT $what FROM query_booster.optimizations() WHERE id = $id");
}

sql(<<~'SQL');
	CREATE DOMAIN code AS varchar(20) COLLATE "C";
	CREATE TABLE t (gone int, n int, "Odd (name)" numeric(9, 2), v varchar(30), d code,
					label name, at timestamp, tags int[], body jsonb, h text);
	ALTER TABLE t DROP gone;
	INSERT INTO t SELECT n, n / 4.0, md5(n::text)::varchar(9), md5(n::text)::varchar(9), 'n' || n,
			'2020-01-01'::timestamp + n * interval '1 h', ARRAY[n], jsonb_build_object('k', n), n
		FROM generate_series(1, 20000) n;
	VACUUM ANALYZE t;
	SQL

# Kind, definition, a statement for it, and the scan that it should get.
my @cases = (
	[ 'btree', 'btree (n DESC) INCLUDE (at)', 'n, at FROM t WHERE n < 9 ORDER BY n', 'Index Only' ],
	[ 'btree', 'btree ("Odd (name)")', '"Odd (name)" FROM t WHERE "Odd (name)" = 2.25', 'Index Only' ],
	[ 'btree', 'btree (v text_pattern_ops, n)', "v, n FROM t WHERE v LIKE 'c4c%'", 'Index Only' ],
	[ 'btree', 'btree (d)', 'd FROM t ORDER BY d LIMIT 3', 'Index Only' ],
	[ 'btree', 'btree (label COLLATE "POSIX")', 'label FROM t ORDER BY label COLLATE "POSIX" LIMIT 3', 'Index Only' ],
	[ 'expression', 'btree ((lower((v)::text)), n)', "n FROM t WHERE lower(v) = 'c4ca4238a'", 'Index' ],
	[ 'hash', 'hash (h)', "n FROM t WHERE h = '7'", 'Index' ],
	[ 'gin', 'gin (tags)', "n FROM t WHERE tags @> '{7}'", 'Bitmap Index' ],
	[ 'gin', 'gin (body jsonb_path_ops)', q{n FROM t WHERE body @> '{"k": 7}'}, 'Bitmap Index' ],
	[ 'brin', "brin (at) WITH (pages_per_range='1')", "v FROM t WHERE at = '2020-02-02'", 'Bitmap Index' ]);

# With costs, which show whether the planner has the column's statistics.
sub plans_and_rows
{
	return map { sql("EXPLAIN SELECT $_->[2]; SELECT $_->[2]") =~ s/qb_\w+|"qb_.*?"/ours/gr } @cases;
}

sub definitions
{
	my ($database) = @_;
	return $node->safe_psql($database,
		"SELECT indexdef FROM pg_indexes WHERE tablename = 't' ORDER BY 1;
		 SELECT ddl FROM query_booster.optimizations() WHERE state = 'active' ORDER BY id");
}

subtest 'plain indexes' => sub {
	released_index('t', $_->[0], "USING $_->[1]") for @cases;
	sql('ANALYZE t');
	my @plain = plans_and_rows();

	set_config($node, 'query_booster.mode' => 'recommend');
	unlike(run_cycle($node), qr/rebuilt/, 'stay in mode recommend');
	set_config($node, 'query_booster.mode' => 'auto');

	sql('CALL query_booster.reset()');
	like(run_cycle($node), qr/schema tools/, 'are otherwise rebuilt');
	is( sql("SELECT count(*), count(*) FILTER (WHERE indkey[0] = 0 AND indisvalid)
			 FROM pg_index WHERE indrelid = 't'::regclass"),
		'10|10', 'each with a wrapped key');
	unlike(run_cycle($node), qr/rebuilt/, 'once');

	sql('ANALYZE t');
	is(sql("SELECT attname FROM pg_stats WHERE tablename ~ '^qb_'"),
		'lower', 'ANALYZE samples only a real expression');

	my @wrapped = plans_and_rows();
	for my $i (0 .. $#cases)
	{
		like($wrapped[$i], qr/$cases[$i][3] Scan (Backward )?(using|on) ours/, "$cases[$i][1] is used");
		is($wrapped[$i], $plain[$i], '... at the same cost, for the same rows');
	}
};

subtest 'a dump' => sub {
	my $dump = $node->basedir . '/dump';

	sql('CREATE DATABASE restored');
	$node->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'postgres' ], 'is taken');
	$node->command_ok([ 'pg_restore', '-d', 'restored', $dump ], 'is restored');

	my $restored = definitions('restored');
	is($restored =~ s/^CREATE INDEX CONC.*//mgr, definitions('postgres') =~ s/^CREATE INDEX CONC.*//mgr,
		'with the same indexes');
	like($restored, qr/^CREATE INDEX CONCURRENTLY ON public.t USING \Q$_->[1]\E;$/m, "$_->[1] is listed plain")
	  for @cases;
};

subtest 'keep()' => sub {
	sql('CALL query_booster.keep(1); CALL query_booster.keep(10)');
	like(sql("EXPLAIN SELECT $cases[0][2]"), qr/Index Only Scan/, 'leaves index-only scans');
};

subtest "the user's equal" => sub {
	sql('CALL query_booster.reset()');
	set_config($node, 'query_booster.naptime' => '100ms');

	for my $case ([ 4, '(d)' ], [ 6, '(lower(v), n)' ], [ 7, 'USING hash (h)' ])
	{
		my ($id, $definition) = @{$case};

		sql("CREATE INDEX mine_$id ON t $definition");
		wait_until($node, "SELECT state = 'superseded' FROM query_booster.optimizations() WHERE id = $id");
		like(about($id, 'reason'), qr/your own index mine_$id/, "$definition supersedes ours, unasked");
	}
	set_config($node, 'query_booster.naptime' => '1h');
};

subtest "the user's partial index" => sub {
	sql("CREATE TABLE jobs AS SELECT n AS id, n % 9973 AS queue,
			CASE WHEN n % 20 = 0 THEN 'new' WHEN n % 20 = 1 THEN 'due' ELSE 'done' END AS state
		 FROM generate_series(1, 60000) n;
		 VACUUM ANALYZE jobs");
	repeat($node, 12, sub { "SELECT * FROM jobs WHERE state IN ('new', 'due') AND queue = $_[0]" });
	run_cycle($node);
	my $id = sql("SELECT id FROM query_booster.optimizations() WHERE ddl ~ 'jobs.*hashtext' AND state = 'active'");

	sql("CREATE INDEX narrower ON jobs (queue) INCLUDE (id, state) WHERE state = 'new'");
	run_cycle($node);
	is(about($id, 'state'), 'active', 'on fewer values leaves ours');
	sql("CREATE INDEX same ON jobs (queue) INCLUDE (id, state) WHERE state IN ('new', 'due')");
	run_cycle($node);
	like(about($id, 'reason'), qr/your own index same/, 'on those behind our hash guard supersedes it');
};

subtest 'what is not safe' => sub {
	sql("CREATE TABLE keys AS SELECT n AS id, CASE WHEN n % 50 = 0 THEN 'sk_live_77' END::varchar(20) AS key
		 FROM generate_series(1, 20000) n;
		 CREATE STATISTICS qb_old ON (COALESCE(key, 'sk_live_77')) FROM keys;
		 COMMENT ON STATISTICS qb_old IS 'query_booster v1 active statistics id=100'");
	set_config($node, 'query_booster.mode' => 'recommend');
	my @ids = (100, released_index('keys', 'partial', "(id) WHERE key = 'sk_live_77'", ' by_person'));

	if (sql("SELECT count(*) > 0 FROM pg_collation WHERE collname = 'und-x-icu'") eq 't')
	{
		sql("CREATE EXTENSION pg_trgm;
			 CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level1', deterministic = false);
			 ALTER TABLE keys ADD name text COLLATE blind");
		push @ids, released_index('keys', 'gin', 'USING gin (name gin_trgm_ops)');
	}
	my $offset = -s $node->logfile;
	my $notices = run_cycle($node);

	like(about($_, 'state, reason'), qr/^expired\|it is not safe/, 'goes, in any mode and whoever applied it')
	  for @ids;
	is(sql("SELECT indexname FROM pg_indexes WHERE tablename = 'keys'; SELECT stxname FROM pg_statistic_ext"),
		'', 'from the catalog');
	unlike($notices . slurp_file($node->logfile, $offset), qr/sk_live/, 'unquoted');
	unlike(sql('SELECT * FROM query_booster.optimizations(); SELECT * FROM query_booster.history()'),
		qr/sk_live/, 'and unlisted');
};

subtest 'without the library' => sub {
	$node->adjust_conf('postgresql.conf', 'shared_preload_libraries', "''");
	$node->restart;
	sql('ANALYZE t');
	like(sql("EXPLAIN SELECT $cases[$_][2]"), qr/(using|on) "?qb_/, "$cases[$_][1] is still used") for 1, 2, 4, 7, 9;
	sql('INSERT INTO t SELECT * FROM t LIMIT 10');
};

done_testing();
