# The store keeps what matters, in bounded memory and across restarts.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;
use Workload qw(:all);

my $node = start_node('main', init => [ allows_streaming => 1 ], conf => 'query_booster.sample_rate = 1');
my $file = $node->data_dir . '/query_booster/workload';

sub run { return $node->safe_psql('postgres', shift); }

sub count
{
	return run("SELECT count(*) FROM query_booster.patterns() WHERE query ~ '$_[0]'");
}

# Run $number different statements, each $calls times with other constants.
sub flood
{
	my ($name, $number, $calls, $text_bytes, $seconds) = @_;

	return run(<<"SQL");
DO \$\$ BEGIN
	FOR i IN 1 .. $number LOOP FOR n IN 1 .. $calls LOOP
		EXECUTE format('SELECT pg_sleep($seconds) ${name}_%s FROM t WHERE s <> %L',
					   i, n || repeat('x', $text_bytes));
	END LOOP; END LOOP;
END \$\$
SQL
}

run("CREATE TABLE t AS SELECT 'a' AS s");
run("SELECT 1 saved FROM t WHERE s = 'public'; UPDATE t saved SET s = 'a'");
run("SET query_booster.save_constants = off; SELECT 1 hidden FROM t WHERE s = 'private'");
my @before = statements($node, qr/saved/);
$node->restart;
is_deeply([ statements($node, qr/saved/) ], \@before, 'a restart changes nothing');
like(slurp_file($file), qr/'public'/, 'constants are saved');
unlike(slurp_file($file), qr/private/, 'but not from where save_constants is off');
is(count('hidden'), 1, 'though the statement is');

set_config($node, 'query_booster.save_constants' => 'off');
$node->restart;
unlike(slurp_file($file), qr/'public'/, 'turning it off cleans the file');
set_config($node, 'query_booster.save_constants' => 'on');

$node->pgbench('-n -c 8 -t 250', 0, [], [qr/^$/], 'eight clients',
	{ shared => "\\set n random(1, 1000)\nSELECT :n shared FROM t;\n" });
is(statement($node, qr/shared/)->{calls}, 2000, 'lose no count');

run('CREATE DATABASE other');
$node->safe_psql('other',
	'CREATE EXTENSION query_booster; CREATE TABLE u (); SELECT 1 forgotten FROM u');
$node->restart;
like(slurp_file($file), qr/forgotten/, "another database's statement");
$node->safe_psql('other', 'CALL query_booster.reset()');
unlike(slurp_file($file), qr/forgotten/, 'leaves the disk on a reset there');
is(count('shared'), 1, 'which spares this one');

$node->backup('backup');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'backup', has_streaming => 1);
$standby->start;
$standby->safe_psql('postgres', 'SELECT 1 on_standby FROM t');
is_deeply(
	[ map { $_->{query} } statements($standby, qr/./) ],
	['SELECT $1 on_standby FROM t'],
	'a standby records, and exports only its own');
isnt(export_document($standby)->{origin}, export_document($node)->{origin}, 'as another origin');
$standby->stop;

flood('wide', 2000, 5, 500, 0);
is( run("SELECT count(*) FROM jsonb_array_elements(query_booster.export_workload() -> 'statements') s
		 WHERE s ->> 'query' ~ 'wide' AND jsonb_array_length(s -> 'exemplars') = 5"),
	2000, 'the default size holds 2,000 statements with their exemplars');

$node->stop;
truncate $file, 1000 or die "truncate: $!";
$node->append_conf('postgresql.conf', 'query_booster.max_statements = 256');
$node->start;
like(slurp_file($node->logfile), qr/setting aside damaged file/, 'a damaged file is reported');

flood('slow', 20, 4, 10, 0.01);
flood('once', 5000, 1, 10, 0);
is(count('slow'), 20, 'slow statements outlast a flood of one-offs');
is(count('.'), 256, 'which fills the store and no more');
flood('huge', 300, 1, 30_000, 0);
is(count('slow'), 20, 'and a flood of huge ones');
cmp_ok(count('huge'), '<', 40, 'of which few fit');
flood('late', 1, 3, 10, 0);
is(statement($node, qr/late/)->{calls}, 3, 'a full store still admits');
is( scalar(grep { $_->{text} !~ /^SELECT pg_sleep\([\d.]+\) \w+ FROM t WHERE s <> '\dx+'$/ }
		  map { @{ $_->{exemplars} } } statements($node, qr/./)),
	0, 'reused memory holds whole texts');


done_testing();
