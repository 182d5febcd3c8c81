# Orderings and plan rules, which have no object of their own, stay known
# through failover, and through dump and restore.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;

my $primary =
  start_node('primary', init => [ allows_streaming => 1 ]);

# The backup comes first, so that the standby has no journal to go by.
$primary->backup('backup');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($primary, 'backup', has_streaming => 1);
$standby->append_conf('postgresql.conf',
	"hot_standby_feedback = on\nwal_receiver_status_interval = 1s");
$standby->start;

$primary->safe_psql(
	'postgres', q{
	CREATE TABLE log AS
	SELECT n AS at, n * 7919 % 1000 AS device, repeat(md5(n::text), 8) AS note
	FROM generate_series(1, 50000) n;
	CREATE TABLE people AS SELECT n AS id, n AS twin, n AS triplet
	FROM generate_series(1, 600) n;
	CREATE TABLE visits AS SELECT n AS person, n AS twin, n AS triplet
	FROM generate_series(1, 900) n;
	VACUUM ANALYZE});

# No statistics describe a comparison of two columns.
my $join = 'SELECT count(*) FROM people p JOIN visits v ON person = id
	WHERE id + 0 = p.twin AND p.twin + 0 = p.triplet
	AND person + 0 = v.twin AND v.twin + 0 = v.triplet';
repeat($primary, 3, $join);
repeat(
	$primary, 12,
	sub {
		"SELECT max(at), sum(octet_length(note)) FROM log
		 WHERE device BETWEEN $_[0] * 10 AND $_[0] * 10 + 25";
	});
run_cycle($primary);

my $listing = q{
	SELECT kind, table_name, id, ddl FROM query_booster.optimizations()
	WHERE state = 'active' AND kind IN ('ordering', 'plan') ORDER BY kind};
my $known = $primary->safe_psql('postgres', $listing);
like($known, qr/^ordering\|log\|.*^plan\|people\|/ms, 'the original has both');
my ($rule) = $known =~ /^plan\|people\|(\d+)/m;

sub check_copy
{
	my ($copy, $what) = @_;
	my $file = "SELECT pg_relation_filenode('log')";
	my $file_before = $copy->safe_psql('postgres', $file);

	is($copy->safe_psql('postgres', $listing), $known, "$what lists them");
	like(
		$copy->safe_psql('postgres', "EXPLAIN $join"),
		qr/planned with .* by optimization $rule/,
		'the rule is in force before any cycle');
	run_cycle($copy);
	is($copy->safe_psql('postgres', $listing), $known, 'a cycle keeps them');
	is($copy->safe_psql('postgres', $file),
		$file_before, 'and does not order the table again');
	$copy->safe_psql('postgres', "CALL query_booster.revert($rule)");
	like($copy->safe_psql('postgres', "EXPLAIN $join"),
		qr/Nested Loop/, 'the rule can be reverted');
	return;
}

$primary->wait_for_catchup($standby);
$standby->promote;
check_copy($standby, 'a promoted standby');
$standby->stop;

my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
command_ok([ 'pg_dump', '-f', $dump, '-d', $primary->connstr('postgres') ],
	'a dump succeeds');
my $restored = start_node('restored', extension => 0);
$restored->safe_psql('postgres',
	"CREATE TABLE shifts_the_oids (a text);\n\\i $dump\nVACUUM ANALYZE");
check_copy($restored, 'a restored database');

done_testing();
