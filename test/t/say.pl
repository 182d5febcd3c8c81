# Mode recommend, and a person's say over what is built.
use strict;
use warnings FATAL => 'all';

use QueryBooster qw(:all);
use Test::More;

my $node = start_node('main', conf => "query_booster.mode = 'recommend'");

sub sql { return $node->safe_psql('postgres', shift); }
sub call { return sql("CALL query_booster.$_[0]"); }

sub refused
{
	my ($call, $expected) = @_;
	my (undef, undef, $error) =
	  $node->psql('postgres', "CALL query_booster.$call");

	return like($error, $expected, "$call is refused");
}

sub train
{
	my ($table) = @_;

	repeat($node, 5, sub { "SELECT * FROM $table WHERE k = $_[0]" });
	run_cycle($node);
	return sql("SELECT id FROM query_booster.optimizations()
				WHERE table_name = '$table'::regclass");
}

sub state_of
{
	return sql(
		"SELECT state FROM query_booster.optimizations() WHERE id = $_[0]");
}

sub indexes
{
	return sql("SELECT count(*) FROM pg_indexes WHERE tablename = '$_[0]'");
}

sql("CREATE TABLE $_ AS SELECT n AS id, n * 7919 % 10000 AS k
	 FROM generate_series(1, 50000) n; VACUUM ANALYZE $_")
  for qw(a b c d);

my $id = train('a');
is(state_of($id), 'recommended', 'mode recommend recommends');
is(indexes('a'), 0, 'and builds nothing');

sql(sql('SELECT ddl FROM query_booster.recommendations()'));
is(indexes('a'), 1, 'the DDL runs as given');
is(train('a'), '', 'which ends the recommendation');

$id = train('b');
refused("$_(12345)", qr/optimization 12345 does not exist/)
  for qw(apply revert ban unban keep);
refused("$_($id)", qr/cannot $_ optimization $id because it is recommended/)
  for qw(revert unban keep);

call("apply($id)");
is(state_of($id), 'active', 'apply() works in mode recommend');
like(sql('EXPLAIN SELECT * FROM b WHERE k = 1'), qr/qb_b/, 'and publishes');
refused("apply($id)", qr/because it is active/);

set_config($node, 'query_booster.mode' => 'auto');
call("revert($id)");
is(indexes('b'), 0, 'revert() drops it');
train('b');
is(indexes('b'), 0, 'and it is not rebuilt by itself');

call("apply($id)");
call("ban($id)");
is(indexes('b'), 0, 'ban() drops it');
train('b');
is(indexes('b'), 0, 'for good');
refused("apply($id)", qr/because it is banned/);
call("unban($id)");
run_cycle($node);
is(state_of($id), 'active', 'unban() lets it be built again');

my $kept = train('c');
call("keep($kept)");
is(state_of($kept), 'kept', 'keep() hands it over');
refused("ban($kept)", qr/because it is kept/);

call('reset()');
is(sql('SELECT count(*) FROM query_booster.patterns()'),
	0, 'reset() forgets the workload');
run_cycle($node);
is(state_of($id), 'active', 'and nothing else');

my $banned = train('d');
call("ban($banned)");
call('remove_all()');
is(join(',', map { indexes($_) } qw(a b c d)),
	'1,0,1,0', "remove_all() drops ours, and leaves the user's");
is(sql('SELECT id, state FROM query_booster.optimizations()'),
	"$banned|banned", "it keeps a person's ban, and no other record");
run_cycle($node);
is(indexes('b'), 0, 'nothing comes back without new calls');

set_config($node, 'query_booster.mode' => 'off');
refused('run()', qr/is off in this database/);

done_testing();
