# Each finding about a statement fires where it should, and only there.
use strict;
use warnings FATAL => 'all';

use Findings qw(:all);
use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;

my $node = start_node('main',
	conf => "query_booster.mode = recommend\nquery_booster.sample_rate = 1\n"
	  . "timezone = UTC");

# A statement that takes under 1 ms is not replayed, so the simplest ones read
# the longest tables, "lines" and "tickets".
$node->safe_psql(
	'postgres', q{
	CREATE TABLE customers (id int PRIMARY KEY, email text UNIQUE, region text);
	INSERT INTO customers SELECT n, 'c' || n, repeat('region ', 20) || n % 7
	FROM generate_series(1, 200) AS n;
	CREATE TABLE orders (id int PRIMARY KEY, customer int, at timestamptz,
		total int, note text);
	INSERT INTO orders SELECT n, 1 + n % 200,
		timestamptz '2025-01-01' + n * interval '5 min', n % 97, md5(n::text)
	FROM generate_series(1, 60000) AS n;
	CREATE INDEX ON orders (at);
	CREATE INDEX ON orders (customer);
	CREATE TABLE lines (order_id int, quantity int);
	INSERT INTO lines SELECT n / 3, n / 3 % 5 FROM generate_series(3, 180000) AS n;
	CREATE INDEX ON lines (order_id);
	CREATE TABLE tickets AS
	SELECT n AS id, timestamptz '2025-01-01' + n * interval '5 min' AS at, n % 97 AS total
	FROM generate_series(1, 180000) AS n;
	ALTER TABLE tickets ADD PRIMARY KEY (id);
	CREATE INDEX ON tickets (at);
	CREATE TABLE logs (LIKE orders) PARTITION BY RANGE (at);
	CREATE TABLE logs_1 PARTITION OF logs FOR VALUES FROM (MINVALUE) TO ('2025-02-01');
	CREATE TABLE logs_2 PARTITION OF logs FOR VALUES FROM ('2025-02-01') TO ('2025-04-01');
	CREATE TABLE logs_3 PARTITION OF logs FOR VALUES FROM ('2025-04-01') TO (MAXVALUE);
	INSERT INTO logs SELECT * FROM orders;
	CREATE TABLE documents (id int, body text, scan text);
	ALTER TABLE documents ALTER scan SET STORAGE EXTERNAL;
	INSERT INTO documents SELECT n, repeat('x', 900), repeat('y', 3000)
	FROM generate_series(1, 3000) AS n;
	VACUUM ANALYZE});

my $joined = 'FROM orders o JOIN customers c ON c.id = o.customer';

# The label, the kinds that it must have, and the statement.
my @cases = (
	[ cast_date => 'late_filter', q{SELECT sum(total) AS cast_date FROM orders WHERE at::date = '2025-03-05'} ],
	[ by_month => 'late_filter', q{SELECT sum(total) AS by_month FROM tickets WHERE '2025-01-02' > date_trunc('hour', at)} ],
	[ cast_text => 'late_filter', q{SELECT total AS cast_text FROM tickets WHERE id::text = '4242'} ],
	[ fenced => 'late_filter', q{WITH o AS MATERIALIZED (SELECT id, total FROM orders) SELECT total AS fenced FROM o WHERE id = 7} ],
	[ ranked => 'late_filter', q{SELECT id AS ranked FROM (SELECT id, rank() OVER (ORDER BY id) AS r FROM orders) o WHERE r % 9999 = 0} ],
	[ no_index => '', q{SELECT id AS no_index FROM orders WHERE upper(note) = 'A'} ],
	[ grouped => '', q{SELECT id AS grouped FROM orders GROUP BY id HAVING count(*) > 1} ],
	[ wrapped => 'missed_pruning', q{SELECT sum(total) AS wrapped FROM logs WHERE date_trunc('day', at) = '2025-01-09'} ],
	[ omitted => 'missed_pruning', q{SELECT note AS omitted FROM logs WHERE md5(note) = md5(md5('5'))} ],
	[ pruned => '', q{SELECT note AS pruned FROM logs WHERE id = 9000 AND at >= '2025-02-01'} ],
	[ either => 'or_across_tables', qq{SELECT o.id AS either, c.id $joined WHERE o.id = 205 OR c.email = 'c6' ORDER BY 1} ],
	[ same_table => '', qq{SELECT o.id AS same_table $joined WHERE o.total = 5 OR o.id = 6} ],
	[ ranged => 'big_join', q{SELECT o.id AS ranged, quantity FROM orders o JOIN lines l ON l.order_id = o.id WHERE o.id BETWEEN 100 AND 1100 ORDER BY 1} ],
	[ full_join => '', qq{SELECT o.id AS full_join, c.id $joined} ],
	[ regions => 'early_aggregate', qq{SELECT md5(md5(region)) AS regions, count(*), sum(total), avg(total), max(at) $joined WHERE total > 1 GROUP BY 1 ORDER BY 1} ],
	[ distinctly => '', qq{SELECT c.id % 3 AS distinctly, count(DISTINCT total) $joined WHERE o.id < 15000 GROUP BY 1} ],
	[ bodies => 'wide_read', q{SELECT body AS bodies FROM documents WHERE md5(body) <> ''} ],
	[ scans => 'wide_read', q{SELECT scan AS scans FROM documents} ],
	[ few_bodies => '', q{SELECT body AS few_bodies FROM documents WHERE md5(body) <> '' AND id % 100 + length(md5(body)) = 32} ],
	[ sorted => 'spill', q{SELECT *, note AS sorted FROM orders ORDER BY note OFFSET 59999} ],
	[ top => '', q{SELECT *, note AS top FROM orders ORDER BY note LIMIT 5} ],
	[ search => 'missing_extension', q{SELECT id AS search FROM orders WHERE note LIKE '%abcd%'} ],
	[ prefix => '', q{SELECT id AS prefix FROM orders WHERE note LIKE 'abcd%'} ],
	[ locking => 'late_filter', q{SELECT total AS locking FROM tickets WHERE id::text = '4242' FOR UPDATE} ]
);
my %statement = map { $_->[0] => $_->[2] } @cases;

repeat($node, 3, $_->[2]) for @cases;
$node->safe_psql('postgres',
	'CREATE ROLE stranger; CREATE ROLE app; GRANT SELECT ON tickets TO app');
repeat($node, 3,
	"SET ROLE app; SELECT total AS own FROM tickets WHERE id::text = '4242'");
$statement{bound} = 'SELECT total AS bound FROM tickets WHERE id::numeric = $1';
$node->safe_psql('postgres',
	"PREPARE p AS $statement{bound};" . 'EXECUTE p(77);' x 3);
run_cycle($node);

is(kinds_for($node, $_->[0]), $_->[1], "$_->[0]: " . ($_->[1] || 'silent'))
  for @cases;
fires_with_rewrite($node, $_->[1], $_->[0], $_->[2])
  for grep {
	$_->[0] =~ /^(cast_\w+|by_month|fenced|wrapped|either|ranged|regions)$/
  } @cases;
fires_with_rewrite($node, 'late_filter', 'bound',
	$statement{bound} =~ s/\$1/77/r);
unlike(finding($node, 'suggestion', 'late_filter', 'locking'),
	qr/^ ?SELECT/m, 'no rewrite leaves out a row lock');
is( $node->safe_psql(
		'postgres', q{
		SELECT array_agg(ms_at_stake) = array_agg(ms_at_stake ORDER BY ms_at_stake DESC)
		FROM query_booster.findings()}),
	't',
	'findings are ranked');

my $explain = "EXPLAIN ANALYZE $statement{sorted}";
like($node->safe_psql('postgres', $explain), qr/Disk/, 'the sort spills');
like(
	$node->safe_psql(
		'postgres',
		finding($node, 'suggestion', 'spill', 'sorted') . "\n$explain"),
	qr/quicksort/,
	'but not after the suggestion');

is( $node->safe_psql(
		'postgres',
		'SET ROLE stranger; SELECT count(*) FROM query_booster.findings()'),
	0,
	'others\' statements and tables are not shown');
my $own = $node->safe_psql('postgres',
	'SET ROLE app; SELECT * FROM query_booster.findings()');
like($own, qr/\Alate_filter.* AS own .*pg_read_all_stats/s, 'a role sees its own');
unlike($own, qr/'4242'|cast_date/, 'but no constants, and no other statement');

my $database = $node->safe_psql('postgres',
	"SELECT oid FROM pg_database WHERE datname = 'postgres'");
my $file = $node->data_dir . "/query_booster/$database.findings";
like(slurp_file($file), qr/'4242'/, 'a rewrite is stored with its constants');

$node->safe_psql('postgres',
	finding($node, 'suggestion', 'missing_extension', 'search'));
set_config($node, 'query_booster.save_constants' => 'off');
run_cycle($node);
is(kinds_for($node, 'search'), '', 'an extension is not asked for twice');
unlike(slurp_file($file), qr/'4242'|2025-/, 'unless constants are not saved');
like(
	finding($node, 'suggestion', 'late_filter', 'cast_text'),
	qr/save_constants is off/,
	'and then the finding says so');

$node->safe_psql('postgres', 'CALL query_booster.reset()');
ok(!-e $file, 'reset() forgets the findings');
unlike(slurp_file($node->logfile), qr/search for \w+ failed/, 'no kind failed');

done_testing();
