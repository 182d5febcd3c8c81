# The size that advise() predicts is within 25% of the index once built.
use strict;
use warnings FATAL => 'all';

use QueryBooster qw(:all);
use Test::More;

my $node = start_node('main', conf => "random_page_cost = 1.1\n");
$node->safe_psql('postgres', 'CREATE EXTENSION pg_trgm');

my $ROWS = 100_000;

# Name, the value of column k, the rest of the statement, and the kind wanted.
my @shapes = (
	[ 'unique', 'n', 'pad FROM t WHERE k = 5', 'btree' ],
	[ 'adjacent pairs', 'n / 2', 'pad FROM t WHERE k = 5', 'btree' ],
	[
		'scattered pairs', 'floor(random() * 50000)::int',
		'pad FROM t WHERE k = 5', 'btree'
	],
	[
		'many repeats', 'floor(random() * 500)::bigint',
		'pad FROM t WHERE k = 5', 'btree'
	],
	[
		'skewed', 'floor(50000 * random() ^ 4)::int',
		'pad FROM t WHERE k = 40000', 'btree'
	],
	[
		'mostly null', 'CASE WHEN random() < 0.1 THEN n END',
		'pad FROM t WHERE k = 5', 'btree'
	],
	[
		'uuid', 'md5(n::text)::uuid',
		q{pad FROM t WHERE k = md5('5')::uuid}, 'btree'
	],
	[
		'numeric, which is not deduplicated',
		'floor(random() * 900)::numeric(8, 2)',
		'pad FROM t WHERE k = 5', 'btree'
	],
	[
		'varying width',
		'left(repeat(md5(n::text), 3), 4 + n % 80)::varchar(90)',
		q{pad FROM t WHERE k = 'abcd'}, 'btree'
	],
	[
		'expression', 'md5(n::text)::varchar(40)',
		q{pad FROM t WHERE upper(k) = 'A'}, 'expression'
	],
	[
		'covering', 'floor(random() * 50)::int',
		'sum(n) FROM t WHERE k = 5', 'covering'
	],
	[
		'partial', 'random() < 0.1',
		'pad FROM t WHERE k ORDER BY n LIMIT 5', 'partial'
	],
	[
		'guarded prefix', 'md5(n::text)',
		q{pad FROM t WHERE k LIKE 'abc%'}, 'btree'
	],
	[
		'hash', 'repeat(md5(n::text), 2)',
		q{pad FROM t WHERE k = 'a'}, 'hash'
	],
	[
		'array',
		'ARRAY[floor(random() * 20), 20 + floor(random() * 3000)]::int[]',
		'pad FROM t WHERE k @> ARRAY[77]', 'gin'
	],
	[
		'jsonb',
		q{jsonb_build_object('a', floor(random() * 30000), 'b', n % 4)},
		q{pad FROM t WHERE k @> '{"a": 7}'}, 'gin'
	],
	[
		'trigrams', 'left(md5(n::text), 12)',
		q{pad FROM t WHERE k LIKE '%abc1%'}, 'gin'
	],
	[
		'block ranges', 'n',
		'pad FROM t WHERE k BETWEEN 5000 AND 9000', 'brin'
	]);

foreach my $shape (@shapes)
{
	my ($name, $value, $rest, $kind) = @{$shape};

	$node->safe_psql(
		'postgres', qq{
		DROP TABLE IF EXISTS t;
		SELECT setseed(0.5);
		CREATE UNLOGGED TABLE t AS SELECT n, $value AS k, repeat(md5(n::text), 6) AS pad
		FROM generate_series(1, $ROWS) AS n;
		VACUUM ANALYZE t;});

	my ($advised, $predicted, $ddl) = split /\|/, $node->safe_psql(
		'postgres', qq{
		SELECT kind, estimated_bytes, ddl
		FROM query_booster.advise(\$\$SELECT $rest\$\$)}), 3;
	is($advised, $kind, "$name: kind") or next;

	my $built = $node->safe_psql(
		'postgres', qq{$ddl
		SELECT sum(pg_relation_size(indexrelid))
		FROM pg_index WHERE indrelid = 't'::regclass});
	cmp_ok(abs($predicted / $built - 1),
		'<=', 0.25, "$name: predicted $predicted bytes, built $built");
}

done_testing();
