# No index is built or kept with which known statements could fill the lock table.
use strict;
use warnings FATAL => 'all';

use IPC::Run;
use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;

# A stock server has room for about 16,000 holders of locks: 800 for each of
# twenty sessions.  The partitions take 663, and an index on each 220 more.
my $partitions = 220;
my $node = start_node('main', conf => "max_connections = 100\nlog_statement = none");

sub sql { return $node->safe_psql('postgres', shift); }

sub create_events
{
	my ($table, $count) = @_;

	sql("CREATE TABLE $table (id int, day int, account int, note text, PRIMARY KEY (id, day))
		   PARTITION BY LIST (day);
		 CREATE INDEX ON $table (note);
		 SELECT format('CREATE TABLE ${table}_%s PARTITION OF $table FOR VALUES IN (%1\$s)', n)
		 FROM generate_series(0, $count - 1) AS n \\gexec
		 INSERT INTO $table SELECT n, n % 4, n * 7 % 5000, md5(n::text) FROM generate_series(1, 120000) AS n;
		 VACUUM ANALYZE $table");
	return;
}

sub state_on
{
	my ($table) = @_;

	return sql("SELECT string_agg(DISTINCT state, ',') FROM query_booster.optimizations()
				WHERE table_name = '$table'::regclass AND kind <> 'ordering'");
}

sub our_indexes_on
{
	my ($table) = @_;

	return sql("SELECT count(*) FROM pg_indexes WHERE indexname ^@ 'qb_$table'");
}

# Have this many sessions each in a transaction with the statement, all at
# once, and return their errors.
sub crowd
{
	my ($count, $statement) = @_;
	my $script = PostgreSQL::Test::Utils::tempdir . '/script.sql';
	my $errors;

	sql('DROP SEQUENCE IF EXISTS arrivals; CREATE SEQUENCE arrivals');
	append_to_file($script, <<~"END");
		BEGIN;
		$statement;
		SELECT nextval('arrivals');
		DO 'BEGIN FOR i IN 1..600 LOOP
		      EXIT WHEN pg_sequence_last_value(''arrivals'') >= $count; PERFORM pg_sleep(0.05);
		    END LOOP; END';
		COMMIT;
		END
	IPC::Run::run(
		[ 'pgbench', '-n', '-t1', "-c$count", '-f', $script, $node->connstr('postgres') ],
		'>', \my $ignored, '2>', \$errors);
	return $errors;
}

create_events('wide', $partitions);

subtest 'a statement that prunes partitions leaves room' => sub {
	repeat($node, 8, sub { "SELECT count(*) FROM wide WHERE day = 1 AND account = $_[0]" });
	run_cycle($node);
	is(state_on('wide'), 'active', 'the index is built');
};

subtest 'one that reads every partition does not' => sub {
	repeat($node, 8, sub { "SELECT note FROM wide WHERE id = $_[0]" });
	run_cycle($node);
	is(state_on('wide'), 'recommended', 'the index is taken back');
	is(our_indexes_on('wide'), 0, 'and dropped');

	run_cycle($node);
	is(our_indexes_on('wide'), 0, 'it is not built again');
	is(crowd(20, 'SELECT note FROM wide WHERE id = 5'), '', 'twenty sessions get their locks');
};

subtest 'the reason names a setting that is enough' => sub {
	run_cycle($node);
	my ($setting) =
	  sql(q{SELECT reason FROM query_booster.optimizations() WHERE kind <> 'ordering'}) =~
	  /(?:40|42) sessions could fill the lock table; raise max_locks_per_transaction to (\d+)/;

	ok($setting, 'for twice the sessions seen') or return;
	$node->append_conf('postgresql.conf', 'max_locks_per_transaction = ' . ($setting - 1));
	$node->restart;
	like(run_cycle($node), qr/max_locks_per_transaction to $setting/,
		'one less is too little, and a restart forgets no sessions');

	$node->append_conf('postgresql.conf', "max_locks_per_transaction = $setting");
	$node->restart;
	unlike(run_cycle($node), qr/max_locks_per_transaction/, 'then the index waits no more');
	is(crowd(40, 'SELECT note FROM wide WHERE id = 5'), '', 'and forty sessions get their locks');
};

done_testing();
