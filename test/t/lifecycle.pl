# An optimization's way from recommended to active, and each way out again.
use strict;
use warnings FATAL => 'all';

use QueryBooster qw(:all);
use Test::More;

my $node = start_node('main', conf => 'query_booster.sample_rate = 1');

sub sql { return $node->safe_psql('postgres', shift); }

sub make_table
{
	my ($name) = @_;

	sql("CREATE TABLE $name AS
		 SELECT n AS id, n * 7919 % 10000 AS k, n % 97 AS v
		 FROM generate_series(1, 50000) n; VACUUM ANALYZE $name");
	return;
}

sub look_up
{
	my ($name, $calls) = @_;

	return repeat($node, $calls // 5,
		sub { "SELECT * FROM $name WHERE k = $_[0]" });
}

sub field
{
	my ($name, $field) = @_;

	return sql("SELECT string_agg(DISTINCT ($field)::text, ',')
				FROM query_booster.optimizations()
				WHERE table_name = '$name'::regclass");
}

sub our_indexes
{
	my ($name) = @_;

	return sql("SELECT count(*) FROM pg_indexes
				WHERE tablename LIKE '$name' AND indexname LIKE 'qb\\_%'");
}

sub events { return sql('SELECT count(*) FROM query_booster.history()'); }

subtest 'a useful index is published, and stays put' => sub {
	make_table('steady');
	my $rows = look_up('steady');
	like(run_cycle($node), qr/is active: measured/, 'run() tells the verdict');
	is(field('steady', 'before_ms > 2 * after_ms'), 'true', 'with figures');
	like(sql('EXPLAIN SELECT * FROM steady WHERE k = 9'),
		qr/qb_steady/, 'sessions use it');

	my $events = events();
	for (1 .. 3)
	{
		is(look_up('steady'), $rows, 'same rows');
		run_cycle($node);
	}
	is(events(), $events, 'later cycles change nothing');
	is(field('steady', 'saved_ms > 0'), 'true', 'the time saved is counted');
};

subtest 'an index that only the planner likes is banned' => sub {
	make_table('futile');

	# The planner does not know where this statement's time goes.
	my $statement = sub {
		"SELECT md5(repeat('x', 20000000 + max(v))) FROM futile WHERE k = $_[0]";
	};

	# To fake so large a gain, a replay would have to be held up for seconds.
	set_config($node, 'query_booster.min_gain' => 0.9);
	repeat($node, 3, $statement);
	run_cycle($node);
	is(field('futile', 'state'), 'banned', 'it is banned');
	like(field('futile', 'reason'), qr/no clear gain/, 'and says why');
	is(our_indexes('futile'), 0, 'it is dropped');

	my $events = events();
	repeat($node, 3, $statement);
	run_cycle($node);
	is(events(), $events, 'it is not built again');
	set_config($node, 'query_booster.min_gain' => 0.2);
	sql('DROP TABLE futile');
};

subtest 'the arms of an OR are judged together' => sub {
	make_table('arms');
	repeat($node, 5, sub { "SELECT * FROM arms WHERE k = $_[0] OR id = 7" });
	run_cycle($node);
	is(our_indexes('arms'), 2, 'both are kept');
};

subtest "the user's own index supersedes ours" => sub {
	make_table('twin');
	look_up('twin');
	run_cycle($node);
	sql('CREATE INDEX other_order ON twin (v, k) WHERE v > 90');
	run_cycle($node);
	is(field('twin', 'state'), 'active', 'not if it does less');

	sql('CREATE INDEX wider ON twin (k DESC, v) INCLUDE (id)');
	run_cycle($node);
	is(field('twin', 'state'), 'superseded', 'a wider one does');
	like(field('twin', 'reason'), qr/wider/, 'and is named');
	is(our_indexes('twin'), 0, 'ours is dropped');
};

subtest 'an index that its statements no longer use is banned' => sub {
	make_table('shifted');
	look_up('shifted');
	run_cycle($node);

	# An emptied table says nothing about the index.
	sql('TRUNCATE shifted; ANALYZE shifted');
	look_up('shifted');
	run_cycle($node);
	is(field('shifted', 'state'), 'active', 'it outlasts an empty table');

	sql('INSERT INTO shifted SELECT n, n % 2, 0 FROM generate_series(1, 30000) n;
		 UPDATE shifted SET k = 1; VACUUM ANALYZE shifted;
		 CALL query_booster.reset()');
	for (1 .. 2)
	{
		repeat($node, 4, 'SELECT * FROM shifted WHERE k = 1');
		run_cycle($node);
	}
	is(field('shifted', 'state'), 'banned', 'it is banned');
	like(field('shifted', 'reason'), qr/unused/, 'as unused');
};

subtest 'a new partition gets the index of its siblings' => sub {
	sql('CREATE TABLE parts (id int, k int) PARTITION BY RANGE (id);
		 CREATE TABLE parts_1 PARTITION OF parts FOR VALUES FROM (0) TO (50000);
		 INSERT INTO parts SELECT n, n * 7919 % 40000 FROM generate_series(1, 40000) n;
		 VACUUM ANALYZE parts');
	look_up('parts');
	run_cycle($node);
	sql('CREATE TABLE parts_2 PARTITION OF parts DEFAULT');
	run_cycle($node);
	sql('INSERT INTO parts SELECT n, n FROM generate_series(50001, 70000) n;
		 ANALYZE parts');
	like(sql('EXPLAIN SELECT * FROM parts WHERE k = 9'),
		qr/qb_parts_2/, 'and sessions use it');
};

subtest 'tenants with the same statements are tuned apart' => sub {
	for my $tenant (qw(north south))
	{
		sql("CREATE SCHEMA $tenant");
		make_table("$tenant.accounts");
		repeat($node, 5,
			sub { "SET search_path = $tenant; SELECT * FROM accounts WHERE k = $_[0]" });
	}
	run_cycle($node);
	is( sql("SELECT string_agg(state, ' ') FROM query_booster.history()
			 WHERE table_name::text ~ 'accounts' AND state <> 'recommended'"),
		'building trial active building trial active',
		'each has a trial of its own');
};

subtest 'brakes hold a build back, and say so' => sub {
	make_table('braked');
	look_up('braked');
	set_config($node, 'query_booster.max_table_size' => '1MB');
	run_cycle($node);
	is(field('braked', 'state'), 'recommended', 'it stays a recommendation');
	like(field('braked', 'reason'), qr/max_table_size/, 'the brake is named');

	set_config(
		$node,
		'query_booster.max_table_size' => '1GB',
		'query_booster.max_build_time' => '1s');
	stop_at($node, 'build_locked');
	run_cycle($node);
	like(field('braked', 'reason'), qr/max_build_time/, 'a slow build ends');
	is(our_indexes('braked'), 0, 'and leaves nothing');

	set_config($node, 'query_booster.max_build_time' => '3s');
	stop_at($node, 'trial');
	run_cycle($node);
	like(
		sql("SELECT string_agg(state || ': ' || reason, '; ')
			 FROM query_booster.history() WHERE table_name = 'braked'::regclass"),
		qr/trial: [^;]*; recommended: [^;]*max_build_time$/,
		'so does a slow trial');
	is(our_indexes('braked'), 0, 'which leaves nothing either');

	resume($node);
	set_config($node, 'query_booster.max_build_time' => '1h');
	run_cycle($node);
	is(field('braked', 'state'), 'active', 'none of these is a ban');
};

subtest 'in the background, an index expires and comes back' => sub {
	my $is = sub {
		"SELECT EXISTS (SELECT FROM query_booster.history()
		 WHERE table_name = 'weekly'::regclass AND state = '$_[0]'
		 HAVING count(*) >= $_[1])";
	};

	sql('CALL query_booster.remove_all()');
	make_table('weekly');
	set_config(
		$node,
		'query_booster.naptime' => '200ms',
		'query_booster.max_duty' => 1,
		'query_booster.expire_after' => '3s');
	look_up('weekly', 200);
	wait_until($node, $is->('active', 1));
	wait_until($node, $is->('expired', 1));
	wait_until($node,
		"SELECT count(*) = 0 FROM pg_indexes WHERE tablename = 'weekly'");
	is(field('weekly', 'state'), 'expired', 'old calls do not bring it back');

	look_up('weekly', 200);
	wait_until($node, $is->('active', 2));
	my ($keep_for) = sql(
		"SELECT obj_description(indexrelid) FROM pg_index
		 WHERE indrelid = 'weekly'::regclass") =~ /keep_for_s=(\d+)/;
	cmp_ok($keep_for, '>=', 6, 'it is then kept for twice the gap');
};

done_testing();
