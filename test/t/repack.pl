# pg_repack succeeds on a tuned table, whatever the worker wants to do meanwhile.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;

my $node = start_node('main');

sub sql { my ($sql) = @_; return $node->safe_psql('postgres', $sql) }

plan skip_all => 'pg_repack is not installed for this server'
  unless sql("SELECT count(*) FROM pg_available_extensions WHERE name = 'pg_repack'");

my $blocker = $node->background_psql('postgres');
my $said;

sub start_repack
{
	my (@options) = @_;

	$said = '';
	return IPC::Run::start(
		[ 'pg_repack', '-h', $node->host, '-p', $node->port, '-d', 'postgres', '-t', 't', @options ],
		'>&', \$said, IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));
}

sub ends_well
{
	my ($repack) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	ok($repack->finish, 'the repack succeeds');
	unlike($said, qr/WARNING|ERROR/, 'without a complaint');
	is( sql("SELECT count(bt_index_check(indexrelid, true)) = count(*) AND bool_and(indisvalid)
			 FROM pg_index WHERE indrelid = 't'::regclass"),
		't', 'and leaves sound indexes');
	return;
}

sub ours
{
	return sql(
		q{SELECT string_agg(indexname, ' ' ORDER BY indexname) FROM pg_indexes WHERE indexname ~ '^qb_'});
}

sub ask_for
{
	my ($column) = @_;
	return repeat($node, 8, sub { "SELECT * FROM t WHERE $column = $_[0]" });
}

sub id_of
{
	my ($column) = @_;
	return sql("SELECT id FROM query_booster.optimizations() WHERE state = 'active' AND ddl ~ '\\($column\\)'");
}

sub error_of
{
	my ($sql) = @_;
	return ($node->psql('postgres', $sql))[2];
}

sql(<<~'SQL');
	CREATE EXTENSION pg_repack;
	CREATE EXTENSION amcheck;
	CREATE TABLE t (id int PRIMARY KEY, a int, b int, c int, d int);
	INSERT INTO t SELECT n, n % 9973, n % 9967, n % 9949, n % 9941 FROM generate_series(1, 50000) n;
	VACUUM ANALYZE t;
	SQL
ask_for($_) for qw(a b);
run_cycle($node);
is(ours(), 'qb_t_a_idx qb_t_b_idx', 'the table is tuned');

# It waits for every transaction, however harmless, before its swap.
subtest 'during a repack' => sub {
	$blocker->query_safe('BEGIN');
	my $repack = start_repack();
	$repack->pump until $said =~ /Waiting for \d+ transactions/;

	ask_for('c');
	like(run_cycle($node), qr/is waiting: pg_repack/, 'a build waits, and says why');
	like(error_of('CALL query_booster.keep(' . id_of('a') . ')'), qr/pg_repack/, 'so must a hand-over');
	like(error_of('CALL query_booster.revert(' . id_of('b') . ')'), qr/pg_repack/, 'and a drop');
	is(ours(), 'qb_t_a_idx qb_t_b_idx', 'no index comes or goes');

	$blocker->query_safe('COMMIT');
	ends_well($repack);
	run_cycle($node);
	is(ours(), 'qb_t_a_idx qb_t_c_idx', 'the next cycle catches up');
};

subtest 'a repack that begins in mid-build' => sub {
	my $caller = $node->background_psql('postgres', on_error_stop => 0);

	ask_for('d');
	stop_at($node, 'build_uncommitted');
	$caller->query_until(qr/sent/, "\\echo sent\nCALL query_booster.run();\n");
	wait_for_stop_point($node, 'build_uncommitted');
	is(sql("SELECT indisready, indisvalid FROM pg_index WHERE indexrelid = 'qb_t_d_idx'::regclass"),
		't|f', 'meets an invalid index that takes writes');

	ends_well(start_repack());
	resume($node);
	$caller->quit;
	run_cycle($node);
	is(ours(), 'qb_t_a_idx qb_t_c_idx qb_t_d_idx', 'which is built afresh');
};

# A reader keeps it from the swap, once it has a copy of every index.
subtest 'during a repack of the indexes' => sub {
	$blocker->query_safe('BEGIN; LOCK t IN ACCESS SHARE MODE');
	my $repack = start_repack('--only-indexes');
	wait_until($node,
		"SELECT count(*) = 8 FROM pg_index WHERE indrelid = 't'::regclass AND indisvalid");

	run_cycle($node);
	is(sql("SELECT count(*) FROM query_booster.optimizations() WHERE state = 'active'"),
		3, "its copies do not pass for the user's");
	$blocker->query_safe('COMMIT');
	ends_well($repack);
	is(ours(), 'qb_t_a_idx qb_t_c_idx qb_t_d_idx', 'ours stay');
};

$blocker->quit;
done_testing();
