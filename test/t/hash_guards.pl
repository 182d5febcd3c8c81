# A partial index shows no value from its table, and still finds just its rows.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;

srand($ENV{QB_SEED} // 1);

my $node = start_node('main', conf => 'log_statement = none');

sub sql { return $node->safe_psql('postgres', join ";\n", @_); }
sub pick { my @choices = @_; return $choices[ rand @choices ] }

# What most rows have shares the first byte of its hash with what is wanted.
my $twin = sql(q{SELECT 'done' || n FROM generate_series(1, 9999) n
	WHERE hashtext('done' || n) & 255 = hashtext('sk_live') & 255 LIMIT 1});

# Table => [type of the column, its rare value, its usual one, the predicate].
my $hashed = qr/WHERE \(CASE WHEN .* \(hashtext\(state\) & \d+\) ELSE NULL::integer END = \d+\);$/;
my %tables = (
	keyed => [ 'text', q{'sk_live'}, q{'other'}, $hashed ],
	twinned => [ 'varchar(20)', q{'sk_live'}, "'$twin'", qr/hashtext\S+ & 65280/ ],
	numbered => [ 'int8', 424242, 7, qr/WHERE \(\(hashint8\(state\) & 255\) = \d+\);$/ ],
	padded => [ 'char(8)', q{'sk_live'}, q{'other'}, qr/hashbpchar\(state\)/ ],
	labelled => [ 'mood', q{'glad'}, q{'sad'}, qr/state = 'glad'/ ],
	defaulted => [ q{text DEFAULT 'new'}, q{'new'}, q{'old'}, qr/state = 'new'/ ],
	checked => [ q{varchar(9) CHECK (state IN ('a', 'b'))}, q{'a'}, q{'b'}, qr/= 'a'/ ],
	dated => [ 'date', q{'9999-12-31'}, q{'2020-01-01'}, qr/\(state, due\)/ ],
	domained => [ 'grade', 1, 2, qr/= 1\b/ ]);

sub queue_of
{
	my ($table) = @_;

	return "SELECT id, due FROM $table WHERE state = $tables{$table}[1] ORDER BY due LIMIT 9";
}

sql(q{CREATE TYPE mood AS ENUM ('glad', 'sad')}, 'CREATE DOMAIN grade AS int CHECK (VALUE IN (1, 2))');
for my $table (sort keys %tables)
{
	my ($type, $rare, $usual) = @{ $tables{$table} };

	sql("CREATE TABLE $table (id int, due int, state $type, pad text)",
		"INSERT INTO $table SELECT n, hashint4(n), $usual, repeat('x', 100)
		 FROM generate_series(1, 30000) n",
		"UPDATE $table SET state = $rare WHERE id % 50 = 0",
		"VACUUM ANALYZE $table");
}
sql('CALL query_booster.reset()');
repeat($node, 10, queue_of($_)) for sort keys %tables;
my %before = map { $_ => sql(queue_of($_)) } keys %tables;
my $notices = run_cycle($node);

sub ddl_on
{
	my ($table) = @_;

	return sql("SELECT ddl FROM query_booster.optimizations()
				WHERE state = 'active' AND ddl ~ ' ON public.$table '");
}

for my $table (sort keys %tables)
{
	like(ddl_on($table), $tables{$table}[3], "$table: the predicate");
	like(sql('EXPLAIN ' . queue_of($table)),
		qr/\ALimit.*\n +->  Index (Only )?Scan using qb_/, "$table: an ordered scan");
	is(sql(queue_of($table)), $before{$table}, "$table: the same rows");
}

my $all = 'SELECT id, state FROM query_booster.optimizations() ORDER BY id';
my $settled = sql($all);
run_cycle($node);
is(sql($all), $settled, 'the next cycle leaves them be');
is(sql(q{SELECT count(*) FROM pg_index WHERE indrelid = 'keyed'::regclass}),
	1, 'a hash guard on text needs no overflow index');
unlike(
	$notices . slurp_file($node->logfile)
	  . sql('SELECT pg_get_indexdef(indexrelid), obj_description(indexrelid) FROM pg_index'),
	qr/sk_live|424242/,
	'neither the catalog nor the log has a value');

# The tables "plain" and "guarded" have the same rows, and many collisions.
my @states = ('sk_live', $twin, 'other', 'SK_LIVE', 'x' x 200);
my $has_icu = sql(q{SELECT count(*) FROM pg_collation WHERE collname = 'und-x-icu'});
sql(q{CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level1', deterministic = false)})
  if $has_icu;
my $short = 'CASE WHEN octet_length(state) <= 128 THEN hashtext(state) & 255 END';
my $bits = sql(q{SELECT hashtext('sk_live') & 255});
my $label = 'COALESCE(octet_length(label), 0)';
sql("CREATE TABLE plain AS SELECT n AS id, (ARRAY['${\ join q{', '}, @states}'])[n % 6] AS state,
	   (n % 7)::int2 AS code, repeat('l', n % 11 * 30) AS label FROM generate_series(1, 3000) n",
	'CREATE TABLE guarded (LIKE plain) PARTITION BY HASH (id)',
	(map { "CREATE TABLE guarded_$_ PARTITION OF guarded FOR VALUES WITH (MODULUS 2, REMAINDER $_)" } 0, 1),
	'INSERT INTO guarded TABLE plain',
	"CREATE INDEX ON guarded (id) INCLUDE (state) WHERE $short = $bits",
	"CREATE INDEX ON guarded (label) WHERE $short = $bits AND $label <= 256",
	"CREATE INDEX ON guarded (($label)) WHERE $short = $bits AND $label > 256",
	"CREATE INDEX ON guarded (id) WHERE hashint2(code) & 3 = ANY ('{0,1}') AND id > 100",
	'VACUUM ANALYZE plain, guarded');

like(
	sql(q{EXPLAIN SELECT id FROM guarded_0 WHERE state = 'sk_live' ORDER BY id LIMIT 3}),
	qr/Index Only Scan.*\n +Filter: \(state = 'sk_live'/,
	'an index-only scan tests the condition again');

sub test
{
	my ($state, $other, $code) = (pick(@states, ('sk_live') x 3), pick(@states), int rand 7);

	return pick(
		("state = '$state'") x 3, "'$state' = state", "state IN ('$state', '$other', NULL)",
		"state <> '$state'", 'state IS NULL', "state >= '$state'", "state = ALL ('{}')",
		"code = $code", "${code}::int8 = code", "code IN ($code, 3)", "code <> $code",
		'id > 2900', 'id < 200', q{label > 'lll'}, q{label = ''},
		$has_icu ? "state = '$state' COLLATE blind" : ());
}

my @conditions = map {
	sprintf pick('%s AND %s AND %s', '(%s OR %s) AND %s', '%s AND %s OR %s', '%s AND %s%.0s'), test(), test(), test()
} 1 .. 300;
for my $setting ('enable_bitmapscan = off', 'enable_indexscan = off')
{
	my %rows;

	for my $table (qw(plain guarded))
	{
		$rows{$table} = sql('SET enable_seqscan = off', 'SET jit_above_cost = 1e12', "SET $setting",
			map { "SELECT $_, count(*), sum(id) FROM $table WHERE $conditions[$_]" } 0 .. $#conditions);
	}
	is_deeply([ split /\n/, $rows{guarded} ], [ split /\n/, $rows{plain} ], "the same rows with $setting");
}

# As in fit.pl, a definition is copied to a second partition only if it passes.
my %is_allowed = (
	"btree (n) WHERE flag AND word IS NULL AND mood <> 'sad'" => 1,
	"btree (n) WHERE word = 'new' AND n IN (1, 2)" => 1,
	"btree (n) WHERE hashint4(n) & 255 = 3" => 1,
	"hash ((doc -> 'sha256' ->> 'id'))" => 1,
	"hash (COALESCE(word, ''))" => 1,
	"btree (n) WHERE word = 'sk_live'" => 0,
	"btree (n) WHERE word IN ('new', 'sk_live')" => 0,
	"btree (n) WHERE flag OR NOT 'sk_live' < word" => 0,
	"btree (n) WHERE (word = 'sk_live') IS TRUE" => 0,
	"btree (n) WHERE lower(word) = 'sk_live'" => 0,
	'btree (n) WHERE part = 0' => 0,
	'btree (n) WHERE octet_length(word) = 7' => 0,
	'btree (n) WHERE hashint4(n) & 65535 = 3' => 0,
	"hash (COALESCE(word, 'sk_live'))" => 0,
	"hash ((doc ->> COALESCE(word, 'sk_live')))" => 0,
	"hash ((doc ->> 'ann\@example.com'))" => 0,
	"hash ((doc #>> '{users,4711081}'))" => 0,
	$has_icu ? ('btree (n) WHERE hashtext(word COLLATE blind) & 255 = 3' => 0) : ());
my @definitions = sort keys %is_allowed;
while (my ($n, $definition) = each @definitions)
{
	sql("CREATE TABLE t$n (part int, n int CHECK (n IN (1, 2)), word text DEFAULT 'new',
		   flag bool, mood mood, doc jsonb) PARTITION BY LIST (part)",
		"CREATE TABLE t${n}_hand PARTITION OF t$n FOR VALUES IN (1)",
		"CREATE TABLE t${n}_ours PARTITION OF t$n FOR VALUES IN (2)",
		"CREATE INDEX qb_t$n ON t${n}_hand USING $definition",
		"COMMENT ON INDEX qb_t$n IS 'query_booster v1 active partial id=10$n by_person'");
}
run_cycle($node);
my @counts = split /\n/,
  sql(map { "SELECT count(*) FROM pg_index WHERE indrelid = 't${_}_ours'::regclass" } 0 .. $#definitions);
is_deeply({ map { $definitions[$_] => $counts[$_] } 0 .. $#definitions },
	\%is_allowed, 'a definition that shows a value is refused');

done_testing();
