# Modules that use the same hooks work with ours, loaded before it or after.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;

my $node = start_node('main', conf => 'query_booster.sample_rate = 1');
my $has_hypopg = $node->safe_psql('postgres',
	"SELECT count(*) FROM pg_available_extensions WHERE name = 'hypopg'");
my $others = 'pg_stat_statements, auto_explain' . ($has_hypopg ? ', hypopg' : '');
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
		'pg_stat_statements.track = all',
		'pg_stat_statements.track_planning = on');
	$node->restart;
	$node->safe_psql('postgres', "CREATE DATABASE $database");
	$sql->(
		'CREATE EXTENSION query_booster',
		'CREATE EXTENSION pg_stat_statements',
		"CREATE TABLE t AS SELECT n AS a, 'v' || n AS s
		   FROM generate_series(1, 50000) n",
		'VACUUM ANALYZE t');

	my $offset = -s $node->logfile;
	repeat($node, 12, $lookup, dbname => $database);
	like(slurp_file($node->logfile, $offset),
		qr/Filter: .*v31337/, "$database: auto_explain logs users' plans");

	$offset = -s $node->logfile;
	run_cycle($node, dbname => $database);
	unlike(slurp_file($node->logfile, $offset),
		qr/v31337/, "$database: but no replay");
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
		skip 'HypoPG is not installed', 1 unless $has_hypopg;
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
