# Length-guarded index pairs: they are used, and they never change a result.
#
# Schema "guarded" has the pairs; schema "plain" has the same rows and no index.
use strict;
use warnings FATAL => 'all';

use QueryBooster qw(:all);
use Test::More;

my $limit = 20;
my $seed = $ENV{QB_TEST_SEED} // 1;
srand $seed;

my $node = start_node('main', conf => "jit = off\nlog_statement = none");

sub sql
{
	my @statements = @_;

	return $node->safe_psql('postgres', join ";\n", @statements);
}

sub pick
{
	my @choices = @_;

	return $choices[ rand @choices ];
}

# The statements that create a main index and its overflow index.
sub pair
{
	my ($name, $table, $keys, $overflow_keys, $values, $condition) = @_;
	my $guards = join ' AND ',
	  map { "COALESCE(octet_length($_), 0) <= $limit" } @$values;
	my $where = defined $condition ? "$condition AND" : '';

	$overflow_keys //= "(COALESCE(octet_length($values->[0]), 0))";
	return (
		"CREATE INDEX $name ON $table $keys WHERE $where $guards",
		"CREATE INDEX ${name}_over ON $table ($overflow_keys)
		   WHERE $where NOT ($guards)");
}

my $has_icu = $node->psql('postgres',
	q{CREATE COLLATION probe (provider = icu, locale = 'en')}) == 0;
sql($has_icu
	? q{CREATE COLLATION folding (provider = icu, deterministic = false,
		  locale = 'und-u-ks-level2');
		CREATE COLLATION sorting (provider = icu, locale = 'en')}
	: q{CREATE COLLATION folding FROM "C"; CREATE COLLATION sorting FROM "C"});

# Word 0 is null, 1 to 7 are around the limit or far past it, the rest short.
# Under "folding", 7 equals 8 although only one of them passes the guard.
sql(<<"SQL");
CREATE FUNCTION word(n int) RETURNS text IMMUTABLE RETURN CASE n
  WHEN 0 THEN NULL
  WHEN 1 THEN repeat('m', $limit - 1)
  WHEN 2 THEN repeat('m', $limit)
  WHEN 3 THEN repeat('m', $limit + 1)
  WHEN 4 THEN repeat(chr(233), $limit / 2)
  WHEN 5 THEN repeat(chr(233), $limit / 2 + 1)
  WHEN 6 THEN repeat('Long', 1000)
  WHEN 7 THEN 'i8' || repeat(chr(173), $limit)
  WHEN 9 THEN ''
  ELSE chr(97 + n % 26) || n::text END;
CREATE SCHEMA plain;
CREATE SCHEMA guarded;
SELECT setseed(1.0 / (1 + $seed));
CREATE TABLE plain.t AS
  SELECT id, nullif((random() * 20)::int, 20) AS a, (random() * 50)::int AS b,
    word((random() * 400)::int) AS s,
    word((random() * 400)::int)::varchar COLLATE sorting AS v,
    word((random() * 400)::int) COLLATE folding AS f,
    convert_to(word((random() * 400)::int), 'UTF8') AS y,
    jsonb_build_object('k', word((random() * 400)::int)) AS j
  FROM generate_series(1, 6000) id;
CREATE TABLE guarded.t AS TABLE plain.t;
CREATE VIEW plain.p AS TABLE plain.t;
CREATE TABLE guarded.p (LIKE plain.t) PARTITION BY RANGE (a);
CREATE TABLE guarded.p1 PARTITION OF guarded.p FOR VALUES FROM (0) TO (7);
CREATE TABLE guarded.p2 PARTITION OF guarded.p FOR VALUES FROM (7) TO (14);
CREATE TABLE guarded.p3 PARTITION OF guarded.p DEFAULT;
INSERT INTO guarded.p TABLE plain.t;
CREATE TABLE keys AS SELECT n, word(n) AS w FROM generate_series(0, 12) n;
SQL

for my $table (qw(t p1 p2 p3))
{
	my $on = "guarded.$table";

	sql(pair("${table}_as", $on, '(a, s)', 'a', ['s']),
		pair("${table}_s", $on, '(s)', undef, ['s']),
		pair("${table}_vs", $on, '(v DESC, s)', undef, [ 'v', 's' ]),
		pair("${table}_f", $on, '(f)', undef, ['f']),
		pair("${table}_y", $on, '(y)', undef, ['y'], 'b < 25'),
		pair("${table}_lower", $on, '(lower(s))', undef, ['lower(s)']),
		pair("${table}_j", $on, "((j ->> 'k'))", undef, ["j ->> 'k'"]),
		pair("${table}_b", $on, '(b, id) INCLUDE (v)', 'b', ['v']));
}
sql('VACUUM ANALYZE');

sub plan_of
{
	my ($query, @setup) = @_;

	return sql('SET search_path = guarded, public',
		@setup, "EXPLAIN (COSTS OFF) $query");
}

sub uses_alone
{
	my ($index, $condition) = @_;
	my $plan = plan_of("SELECT * FROM t WHERE $condition");

	return like($plan, qr/\A(?!.*_over).* $index\b/s,
		"$index alone serves $condition");
}

uses_alone('t_s', "s = 'k10'");
uses_alone('t_s', "'k10' = s");
uses_alone('t_s', 's = word(2)');
uses_alone('t_s', 's IS NULL');
uses_alone('t_vs', "v = 'k10' AND s IN ('k10', NULL)");
uses_alone('t_lower', "lower(s) = 'k10'");
uses_alone('t_j', "j ->> 'k' IN ('k10', 'l11')");
uses_alone('t_y', "y = 'k10' AND b < 10");
uses_alone('t_j', "s = 'k10' OR j ->> 'k' = 'l11'");

like(
	plan_of('SELECT s, count(*) FROM t WHERE a = 5 GROUP BY 1'),
	qr/Index Only Scan using t_as .*t_as_over/s,
	'a column that is only read comes from an index-only scan');

my ($estimate) = sql("EXPLAIN SELECT FROM guarded.t WHERE lower(s) > 'y'") =~
  /rows=(\d+)/;
my $actual = sql("SELECT count(*) FROM plain.t WHERE lower(s) > 'y'");
ok(abs($estimate / $actual - 1) < 0.2,
	"a guarded expression has statistics: $estimate rows for $actual");

my $no_seqscan = 'SET enable_seqscan = off';
like(plan_of('SELECT * FROM t WHERE s = word(3)', $no_seqscan),
	qr/_over/, 'one byte past the limit needs the overflow index');
like(
	plan_of(
		"EXECUTE q('k10')",
		'SET plan_cache_mode = force_generic_plan',
		'PREPARE q AS SELECT * FROM t WHERE a = 1 AND s = $1'),
	qr/Append.* t_as\b.*s = \$1.* t_as_over/s,
	'a generic plan uses the pair');
like(
	plan_of('SELECT max(s) FROM t WHERE a = 1'),
	qr/Limit.*Merge Append.*Backward using t_as /s,
	'max() reads the end of the index');
like(plan_of('SELECT s FROM p WHERE a = 1'),
	qr/p1_as_over/, 'a partition uses its pair');

sql( 'CREATE TABLE odd AS TABLE plain.t',
	"CREATE INDEX odd_main ON odd (s) WHERE COALESCE(octet_length(s), 0) <= $limit",
	map { "CREATE INDEX ON odd (a) WHERE $_" } (
		"COALESCE(octet_length(s), 0) > $limit + 1",
		"COALESCE(octet_length(s), 0) >= $limit",
		"COALESCE(octet_length(s), 0) > $limit AND b > 0",
		"COALESCE(octet_length(v), 0) > $limit",
		'true'));
unlike(plan_of("SELECT * FROM odd WHERE s > 'y'", $no_seqscan),
	qr/odd_main/, 'indexes that overlap or leave a gap are no pair');

sub constant { return 'word(' . int(rand 13) . ')'; }

sub comparison
{
	my $value = pick('s', 's', 'v', 'f', 'lower(s)', "(j ->> 'k')");
	my ($x, $y, $n) = (constant(), constant(), int rand 20);

	return pick(
		"$value = $x",
		"$x = $value",
		"$value IN ($x, $y)",
		"$value = ANY (ARRAY[$x, $y])",
		"$value = ALL ('{}'::text[])",
		"$value = (SELECT $x)",
		"$value = \$1",
		"$value COLLATE folding = " . pick($x, 'word(8)'),
		"$value >= $x",
		"$value BETWEEN $x AND $y",
		"$value <> $x",
		"$value IS NULL",
		"$value IS NOT NULL",
		'f = word(8)',
		"s LIKE 'mm%'",
		"(a, s) > ($n, $x)",
		"y = 'k10' AND b < 20",
		"y >= convert_to($x, 'UTF8') AND b < 25",
		"a = $n",
		"a = \$2",
		"a IN ($n, 3)",
		"a < $n AND s IS NOT NULL",
		"b = $n",
		"b < $n AND id NOT IN (SELECT n FROM keys)");
}

sub condition
{
	my ($x, $y, $z) = map { comparison() } 1 .. 3;

	return pick($x, $x, "$x AND $y", "($x OR $y)", "($x AND $y OR $z)");
}

# A statement whose result is one row, which SQL fully determines.
sub statement
{
	my ($table, $where) = (pick(qw(t t p)), condition());
	my $order = pick('s', 's DESC', 'a, s', 'lower(s)', 'v DESC, s', 'b, id');
	my $keys = $order =~ s/ DESC//r;
	my $rows = pick(
		"SELECT id FROM $table WHERE $where",
		"SELECT s, count(*) FROM $table WHERE $where GROUP BY 1",
		"SELECT count(*) FROM $table WHERE $where",
		"SELECT b, v FROM $table WHERE $where",
		"SELECT min(s), max(s) FROM $table WHERE $where",
		"SELECT $keys FROM $table WHERE $where ORDER BY $order LIMIT 70",
		"SELECT n, id FROM keys JOIN $table ON s = w WHERE $where",
		"SELECT n, id FROM keys LEFT JOIN $table ON a = n AND s = w AND $where",
		"SELECT n, id, one FROM keys FULL JOIN
		   (SELECT id, s, 1 AS one FROM $table WHERE $where) x ON s = w",
		"SELECT n FROM keys WHERE NOT EXISTS
		   (SELECT FROM $table WHERE lower(s) = w AND $where)",
		"SELECT n, s FROM keys, LATERAL
		   (SELECT s FROM $table WHERE a = n ORDER BY s DESC LIMIT 9) x",
		"SELECT id FROM $table WHERE $where FOR UPDATE",
		"DELETE FROM $table WHERE $where AND id % 9 = 0 RETURNING id",
		"UPDATE $table SET s = word(3), v = 'x' FROM keys
		   WHERE s = w AND $where RETURNING id");

	return "WITH r AS ($rows) SELECT count(*),
	  sum(hashtext(r::text COLLATE \"C\")) FROM r";
}

sub settings
{
	my @off = grep { rand() < 0.3 }
	  qw(bitmapscan indexscan indexonlyscan hashjoin mergejoin sort hashagg);
	my @parallel = qw(parallel_setup_cost parallel_tuple_cost
	  min_parallel_table_scan_size min_parallel_index_scan_size);
	my @settings = (
		'enable_seqscan = off',
		'plan_cache_mode = ' . pick(qw(auto force_generic_plan)),
		map { "enable_$_ = off" } @off);

	push @settings, map { "$_ = 0" } @parallel if rand() < 0.15;
	return map { "SET LOCAL $_" } @settings;
}

my (@cases, %scripts);
for (1 .. 500)
{
	my ($statement, @settings) = (statement(), settings());
	my $execute = 'EXECUTE q(' . constant() . ', ' . int(rand 20) . ')';
	my @start = ('BEGIN', "PREPARE q(text, int) AS $statement");
	my @end = ($execute, 'ROLLBACK', 'DEALLOCATE q');

	push @cases, join ";\n", @settings, $statement, $execute;
	push @{ $scripts{plain} }, @start, @end;
	push @{ $scripts{guarded} }, @start, @settings,
	  "EXPLAIN (COSTS OFF) $execute", @end;
}

my $result = qr/^\d+\|.*$/m;
my %output =
  map { $_ => sql("SET search_path = $_, public", @{ $scripts{$_} }) }
  keys %scripts;
my @expected = $output{plain} =~ /$result/g;
my @got = $output{guarded} =~ /$result/g;
my @wrong = grep { $got[$_] ne $expected[$_] } 0 .. $#cases;

is(scalar @expected, scalar @cases, 'every statement gave a result');
is(join("\n\n", @cases[@wrong]),
	'', "seed $seed: no result depends on the indexes");

my @plans = split $result, $output{guarded};
for my $kind (
	'Merge Append',
	'Parallel Append',
	'Bitmap Heap Scan',
	'Index Only Scan',
	'Nested Loop',
	'LockRows',
	'Update on',
	'Delete on',
	'on p2')
{
	ok(scalar(grep { /$kind/ && /_over/ } @plans),
		"pairs were tried with \"$kind\"");
}

SKIP:
{
	skip 'the server lacks ICU', 1 unless $has_icu;
	is( sql($no_seqscan,
			'SELECT count(DISTINCT octet_length(f)) FROM guarded.t WHERE f = word(8)'),
		2,
		'a nondeterministic collation finds long values by a short one');
}

# A lossy bitmap covers whole pages, with the other index's rows on them.
sql( 'CREATE TABLE wide (a int, s text, pad char(900)) WITH (fillfactor = 25)',
	q{INSERT INTO wide SELECT n % 7 / 6, word(2 + n % 2), ''
	    FROM generate_series(1, 7000) n},
	pair('wide_as', 'wide', '(a, s)', 'a', ['s']),
	'ANALYZE wide');
like(
	sql($no_seqscan,
		'SET enable_indexscan = off',
		"SET work_mem = '64kB'",
		'EXPLAIN (ANALYZE, TIMING OFF) SELECT pad FROM wide WHERE a = 0'),
	qr/\AAppend [^\n]*actual rows=6000\b.*lossy=/s,
	'a lossy bitmap returns each row once');

my $scrolled = 'SELECT id FROM keys JOIN t ON a = n AND n = 1';
like(plan_of("DECLARE c SCROLL CURSOR FOR $scrolled", $no_seqscan),
	qr/_over/, 'a cursor uses the pair');
my @rows = split /\n/,
  sql('SET search_path = guarded, public',
	$no_seqscan, 'BEGIN', "DECLARE c SCROLL CURSOR FOR $scrolled",
	'FETCH ALL c', 'FETCH BACKWARD ALL c');
is( scalar @rows,
	2 * sql('SELECT count(*) FROM plain.t WHERE a = 1'),
	'and returns every row');
is_deeply(\@rows, [ reverse @rows ], 'and the same rows backwards');

is( sql('SET search_path = guarded',
		$no_seqscan,
		'BEGIN',
		'DECLARE c CURSOR FOR SELECT FROM t WHERE a = 1',
		'MOVE c',
		'UPDATE t SET b = b WHERE CURRENT OF c RETURNING a'),
	'1',
	'WHERE CURRENT OF still works');

# While an UPDATE waits for a row, the row moves from one index to the other.
for my $move ([ 2, 3, 'on' ], [ 3, 2, 'on' ], [ 2, 3, 'off' ])
{
	my ($from, $to, $index_scans) = @$move;
	my $mover = $node->background_psql('postgres');
	my $waiter = $node->background_psql('postgres');
	my $update = 'UPDATE wide SET pad = pad::int + 1 WHERE a = 9';

	sql('DELETE FROM wide WHERE a = 9',
		"INSERT INTO wide VALUES (9, word($from), '0')");
	like($waiter->query_safe("$no_seqscan; EXPLAIN $update"),
		qr/wide_as_over/, 'an UPDATE uses the pair');
	$waiter->query_safe("SET enable_indexscan = $index_scans");
	$mover->query_safe("BEGIN; UPDATE wide SET s = word($to) WHERE a = 9");
	$waiter->query_until(qr/sent/, "\\echo sent\n$update;\n");
	wait_until($node, 'SELECT count(*) > 0 FROM pg_locks WHERE NOT granted');
	$mover->query_safe('COMMIT');
	$_->quit for $mover, $waiter;
	is(sql('SELECT pad::int FROM wide WHERE a = 9'),
		1, "and updates once a row that went from word $from to word $to");
}

done_testing();
