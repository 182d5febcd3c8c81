# Modules that use the same hooks work with ours, loaded before it or after.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;

my $node = start_node('main', conf => 'query_booster.sample_rate = 1');
my %has = map { $_ => 1 } split /\n/,
  $node->safe_psql('postgres', 'SELECT name FROM pg_available_extensions');
my @optional = grep { $has{$_} } qw(pgaudit pg_repack pg_hint_plan hypopg);
my $others = join ', ', 'pg_stat_statements', 'auto_explain', @optional;

note "loading $others";
my %orders = (
	ours_first => "query_booster, $others",
	ours_last => "$others, query_booster");

for my $database (sort keys %orders)
{
	my $sql = sub { $node->safe_psql($database, join ";\n", @_) };
	my $lookup = "SELECT * FROM t WHERE s = 'v31337'";

	$node->append_conf(
		'postgresql.conf', join "\n",
		"shared_preload_libraries = '$orders{$database}'",
		'auto_explain.log_min_duration = 0',
		'auto_explain.log_nested_statements = on',
		'auto_explain.log_level = info',
		'pgaudit.log = all',
		'pgaudit.log_parameter = on',
		'pgaudit.log_relation = on',
		'pgaudit.log_client = on',
		'pgaudit.log_level = info',
		'pgaudit.log_rows = ' . ($database eq 'ours_last' ? 'on' : 'off'),
		'log_min_messages = info',
		'pg_stat_statements.track = all',
		'pg_stat_statements.track_planning = on');
	$node->restart;
	$node->safe_psql('postgres', "CREATE DATABASE $database");
	$sql->(
		'CREATE EXTENSION query_booster',
		'CREATE EXTENSION pg_stat_statements',
		map({ "CREATE EXTENSION $_" } grep { /pgaudit|pg_repack/ } @optional),
		"CREATE TABLE t AS SELECT n AS a, 'v' || n AS s
		   FROM generate_series(1, 50000) n",
		"CREATE TABLE scattered AS SELECT n * 7919 % 1000 AS k, repeat('x', 300) AS pad
		   FROM generate_series(1, 60000) n",
		'CREATE TABLE people AS
		   SELECT n AS id, n % 20 AS city, n % 20 AS zip, n % 20 AS area
		   FROM generate_series(1, 9000) n',
		'VACUUM ANALYZE t, scattered, people');
	like(
		$sql->("SELECT ddl FROM query_booster.advise(\$\$$lookup\$\$)"),
		qr/CREATE INDEX/,
		"$database: advise() works");

	my $offset = -s $node->logfile;
	repeat($node, 12, $lookup, dbname => $database);
	like(slurp_file($node->logfile, $offset),
		qr/Filter: .*v31337/, "$database: auto_explain logs users' plans");
  SKIP:
	{
		skip 'pgaudit is not installed', 1 unless $has{pgaudit};
		like(slurp_file($node->logfile, $offset),
			qr/AUDIT: .*v31337/, "$database: pgaudit logs their statements");
	}
	$sql->(
		'SET parallel_setup_cost = 0',
		'SET min_parallel_table_scan_size = 0',
		'PREPARE p (int, text) AS
		   SELECT max(pad) FROM scattered WHERE k BETWEEN $1 AND $1 + 25 AND pad <> $2',
		map { "EXECUTE p ($_, 'v31337')" } 1 .. 12);
	$sql->(
		(   'SELECT count(*) FROM people p JOIN people q ON q.id = p.id + 100
			 WHERE (p.city, p.zip, p.area) = (1, 1, 1)
			 AND (q.city, q.zip, q.area) = (1, 1, 1)') x 3);

	$offset = -s $node->logfile;
	my $notices = run_cycle($node, dbname => $database);
	note join "\n", $notices =~ /NOTICE: (.*)/g;
	unlike($notices . slurp_file($node->logfile, $offset),
		qr/v31337/, "$database: but no replay");
	unlike(slurp_file($node->logfile, $offset),
		qr/gave up|could not|ERROR/, "$database: no step fails");
	ok($notices =~ /\b$_ \d+ on /, "$database: $_ had a trial")
	  for qw(ordering statistics);
	is( $sql->(
			"SELECT sum(calls), sum(plans) FROM pg_stat_statements s
			   JOIN pg_database d ON d.oid = dbid AND datname = '$database'
			  WHERE queryid IN (SELECT queryid FROM query_booster.patterns()
			    WHERE table_name = 't'::regclass)"),
		'12|12',
		"$database: pg_stat_statements counts the user's calls alone");
	like($sql->("EXPLAIN $lookup"), qr/qb_/, "$database: the index is used");

	# auto_explain cannot name a hypothetical index.
  SKIP:
	{
		skip 'HypoPG is not installed', 1 unless $has{hypopg};
		like(
			$sql->(
				'CREATE EXTENSION hypopg',
				'SET auto_explain.log_min_duration = -1',
				"SELECT FROM hypopg_create_index('CREATE INDEX ON t (a)')",
				"EXPLAIN $lookup OR a = 5"),
			qr/on qb_.*<\d+>btree_t_a/s,
			"$database: together with one of HypoPG's");
	}
}

done_testing();
