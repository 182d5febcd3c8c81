# Findings about whole tables, rollups and other servers.
use strict;
use warnings FATAL => 'all';

use Findings qw(:all);
use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;

my $node = start_node('main',
	conf => "query_booster.mode = recommend\nquery_booster.sample_rate = 1\n"
	  . "timezone = UTC");
my $folder = 'bench/workloads/events';

sub sql
{
	my ($statement) = @_;

	return $node->safe_psql('postgres', $statement);
}

sql("\\set rows 120000\n" . slurp_file("$folder/setup.sql"));
$node->command_ok(
	[ qw(pgbench -n -t 4 -D rows=120000 --random-seed=1 -f), $_, 'postgres' ],
	"ran $_") for glob "$folder/reads/*.sql";

my $day = q{date_trunc('day', ts)};
my %family = (
	revenue => "SELECT tenant_id, $day, sum(amount) AS revenue FROM events GROUP BY 1, 2 ORDER BY 1, 2",
	recent => "SELECT tenant_id, count(*) AS recent, avg(amount) FROM events WHERE ts >= '2025-03-01' GROUP BY 1 ORDER BY 1"
);
repeat($node, 4, $_) for values %family;

like(
	finding($node, 'suggestion', 'partition_key', 'events'),
	qr/Partition by ts, a month/,
	'ts is the partition key, before any cycle');
like(
	finding($node, 'suggestion', 'shard_key', 'events'),
	qr/shard by tenant_id/,
	'and tenant_id the shard key');

repeat($node, 3, 'SELECT id AS each_row, sum(amount) FROM events GROUP BY 1 ORDER BY 2 LIMIT 1');
run_cycle($node);
for my $label (sort keys %family)
{
	like(
		finding($node, 'evidence', 'rollup', $label),
		qr/serves [2-9] statements/,
		"$label shares a rollup");
	fires_with_rewrite($node, 'rollup', $label, $family{$label});
}
is(sql('SELECT count(*) FROM pg_matviews'), 1, 'one view serves both');
is(finding($node, 'kind', 'rollup', 'each_row'), '', 'none for many groups');

for my $kind (qw(partition_key shard_key))
{
	note finding($node, 'evidence, suggestion', $kind, 'events');
	sql(finding($node, 'suggestion', $kind, 'events'));
}
is( sql(
		'SELECT count(*), count(DISTINCT tableoid) FROM events_partitioned;
		 SELECT count(*), count(DISTINCT tableoid) FROM events_sharded'),
	"120000|12\n120000|4",
	'the suggested tables take all the rows');

# Names that would break out of a comment or a block.
my $odd = qq{"odd\n\$\$'%s"};
sql(<<"SQL");
CREATE TABLE $odd AS SELECT ts AS $odd FROM events;
CREATE TABLE skewed AS
SELECT id, ts, CASE WHEN id % 2 = 0 THEN 0 ELSE tenant_id END AS tenant, country FROM events;
CREATE TABLE visits AS SELECT id, tenant_id, country FROM events;
CREATE TABLE tenants AS SELECT DISTINCT tenant_id AS id FROM events;
CREATE TABLE countries AS SELECT DISTINCT country FROM events;
CREATE TABLE notes AS SELECT id, user_id, duration_ms, url, payload FROM events LIMIT 20000;
CREATE TABLE read_notes AS TABLE notes;
CREATE UNIQUE INDEX notes_unique ON notes (id);
CREATE INDEX notes_twin ON notes (id);
CREATE INDEX notes_idle ON notes (duration_ms);
CREATE INDEX notes_used ON notes (user_id);
CREATE INDEX notes_expression ON notes (lower(url));
ANALYZE;
CALL query_booster.reset();
SQL
repeat($node, 3, $_)
  for "SELECT FROM $odd WHERE $odd < '2025-01-02'",
  'SELECT id FROM skewed WHERE tenant = 70',
  'SELECT ts FROM skewed WHERE tenant = 70',
  "SELECT max(id) FROM skewed WHERE country = 'AU'",
  "SELECT min(id) FROM skewed WHERE country = 'AU'",
  'SELECT v.id FROM visits v JOIN countries USING (country) WHERE tenant_id = 70',
  'SELECT count(*) FROM visits v JOIN tenants t ON t.id = tenant_id',
  'SELECT url FROM notes WHERE user_id = 5',
  'SELECT * FROM read_notes WHERE user_id = 5',
  "INSERT INTO notes SELECT max(id) + 1, 1, 1, 'u', 'p' FROM notes",
  "INSERT INTO read_notes VALUES (1, 1, 1, 'u', 'p')";
wait_until($node, "SELECT pg_stat_get_numscans('notes_used'::regclass) > 0");
run_cycle($node);

sql(finding($node, 'suggestion', 'partition_key', 'odd'));
is(sql(qq{SELECT count(*) FROM "odd\n\$\$'%s_partitioned"}),
	120000, 'odd names stay names');
is(finding($node, 'kind', 'partition_key', 'skewed'),
	'', 'no partition key without ranges of time');
is(finding($node, 'kind', 'shard_key', 'skewed'),
	'', 'no shard key that is skewed or has few values');
like(finding($node, 'suggestion', 'shard_key', 'visits'), $_, "joined: $_")
  for qr/Co-locate public.tenants by id/, qr/Copy public.countries/;

my $unused = finding($node, 'evidence', 'unused_data', 'notes');
like($unused, qr/notes_twin .* duplicates public.notes_unique/, 'a duplicate');
like($unused, qr/notes_idle .* no scan .* for [\d.]+ minutes/, 'an idle index');
like($unused, qr/never read .* reads: payload\./, 'an unread column');
is(finding($node, 'kind', 'unused_data', 'read_notes'), '', 'unless it is read');
sql(finding($node, 'suggestion', 'unused_data', 'notes'));
is( sql(q{SELECT indexname FROM pg_indexes WHERE tablename = 'notes' ORDER BY 1}),
	"notes_expression\nnotes_unique\nnotes_used",
	'the indexes that are of use stay');
unlike(finding($node, 'evidence', 'unused_data', 'notes'),
	qr/Index/, 'a dropped index is not mentioned again');

# The other server is this one.
my ($host, $port) = ($node->host, $node->port);
sql(<<"SQL");
CREATE EXTENSION postgres_fdw;
CREATE SERVER shard FOREIGN DATA WRAPPER postgres_fdw
	OPTIONS (host '$host', port '$port', dbname 'postgres');
CREATE USER MAPPING FOR CURRENT_USER SERVER shard;
CREATE FOREIGN TABLE far (id bigint, url text) SERVER shard OPTIONS (table_name 'notes');
CREATE TABLE near AS SELECT 5::bigint AS id;
ANALYZE far, near;
SQL
repeat($node, 3, $_)
  for "SELECT url AS kept_here FROM far WHERE concat(id) = '5'",
  'SELECT url AS joined_here FROM far JOIN near USING (id)',
  'SELECT url AS sent FROM far WHERE id < 5000';
like(
	finding($node, 'evidence', 'not_pushed_down', 'kept_here'),
	qr/fetches 20003 rows .* filter on id done here keeps 1\./,
	'a filter that was not pushed down');
like(
	finding($node, 'evidence', 'not_pushed_down', 'joined_here'),
	qr/join on id done here keeps 1\./,
	'a join likewise');
is(kinds_for($node, 'sent'), '', 'none for a filter that was');
run_cycle($node);
unlike(slurp_file($node->logfile), qr/search for \w+ failed|gave up a step/,
	'nothing failed');

done_testing();
