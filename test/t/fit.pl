# Whatever index we build accepts every value that its columns can hold.
#
# Each definition is put by hand, with our mark, on one partition of an empty
# table.  The worker copies it to the other partition only if it can prove it
# safe.  Then both partitions get the worst values of their types: ours must
# take them all, and the first shows that a refusal had a cause.
use strict;
use warnings FATAL => 'all';

use List::Util qw(shuffle uniq);
use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;

srand($ENV{QB_SEED} // 1);

my $node = start_node('main', conf => 'log_statement = none');
my @guard_bytes = (64, 256, 1300, 2680, 2696, 2720);

# One random character of the most bytes that the encoding has.
my %widest_character = (
	UTF8 => 'chr(65536 + (random() * 900000)::int)',
	LATIN1 => 'chr(161 + (random() * 94)::int)',
	EUC_JP => q{convert_from(decode('8f' || to_hex(161 + (random() * 93)::int)
				|| to_hex(161 + (random() * 93)::int), 'hex'), 'EUC_JP')});

sub quoted { my @words = @_; return map { "'$_'" } @words }

my @texts = ('wide(3000)', "''", "' '", map { "narrow($_)" } @guard_bytes);
my @instants = quoted('294276-12-31 23:59:59.999999',
	'4714-11-24 00:00:00 BC', 'infinity', '-infinity');

# Column => [type, values].  The first value is the widest.
my %columns = (
	i2 => [ 'int2', quoted(32767, -32768, 0) ],
	i4 => [ 'int4', quoted(2147483647, -2147483648, 0) ],
	i8 => [ 'int8', quoted('9223372036854775807', '-9223372036854775808') ],
	f8 => [ 'float8', quoted(qw(1.7e308 -1.7e308 NaN Infinity -Infinity)) ],
	num => [
		'numeric', 'digits(9000)', "'-' || digits(400)",
		quoted(qw(NaN Infinity 1e-16383)), map { "digits($_)" } @guard_bytes
	],
	n1000 => [ 'numeric(1000)', 'digits(1000)', "'-' || digits(1000)" ],
	txt => [ 'text', @texts, "'not a number'" ],
	v10 => [ 'varchar(10)', @texts ],
	v220 => [ 'varchar(220)', @texts ],
	v670 => [ 'varchar(670)', @texts ],
	v674 => [ 'varchar(674)', @texts ],
	v2800 => [ 'varchar(2800)', @texts ],
	ch => [ 'char(400)', @texts ],
	pad => [ 'bpchar', "'a' || repeat(' ', 900000)", @texts ],
	dom => [ 'short_text', @texts ],
	bin => [ 'bytea', map { "convert_to(narrow($_), 'SQL_ASCII')" } 9000, @guard_bytes ],
	bits => [ 'varbit(900)', "repeat('10', 450)" ],
	mood => [ 'mood', quoted('glad') ],
	id => [ 'uuid', "md5('a')", "repeat('f', 32)", "repeat('0', 32)" ],
	net => [ 'inet', quoted('ffff::1/77', '0.0.0.0/0') ],
	day => [ 'date', quoted('5874897-12-31', '4714-11-24 BC', 'infinity') ],
	ts => [ 'timestamp', @instants ],
	ts0 => [ 'timestamp(0)', @instants ],
	tz => [ 'timestamptz', @instants ],
	span => [ 'interval', quoted('178000000 years', '-178000000 years') ],
	doc => [
		'jsonb', "jsonb_build_object('a', narrow(9000), narrow(9000), 1)",
		quoted('[1, [2]]', 'null', '"x"', '{"a": {"b": 1e9999}}')
	],
	raw => [ 'json', quoted('{"a": "\u0000"}') ],
	ints => [ 'int4[]', quoted('{{1,2},{NULL,4}}', '{}') ],
	tags => [ 'text[]', 'ARRAY[wide(3000), NULL]' ],
	codes => [ 'varchar(100)[]', 'ARRAY[wide(3000), NULL]' ],
	words => [ 'tsvector', 'array_to_tsvector(ARRAY[narrow(2046)])' ]);

sub guard
{
	my ($value, $bytes) = @_;
	$value .= '::text' if $value eq 'num';
	return "COALESCE(octet_length($value), 0) <= $bytes";
}

my @safe = (
	'btree (v670)',
	'btree (i4, mood, id, net, bits) INCLUDE (n1000, dom)',
	'btree (txt, i4) INCLUDE (num, bin, pad) WHERE '
	  . join(' AND ', map { guard($_, 256) } qw(txt num bin pad)),
	'btree ((COALESCE(octet_length(txt), 0))) WHERE NOT ' . guard('txt', 256),
	"btree (txt) WHERE txt IN ('a', 'b')",
	'btree (txt) WHERE CASE WHEN octet_length(txt) <= 128 THEN hashtext(txt) & 255 END = 7',
	"btree (i2) WHERE hashint4(i4) & 65280 = ANY ('{0,256}') AND hashbpchar(pad) & 255 = 1",
	"btree (i4) INCLUDE (txt) WHERE txt = 'a' AND day < ts AND i8 IS NOT NULL",
	'btree (md5(txt), length(txt), "left"(txt, 9), substr(txt, 2, 3))',
	'btree (btrim(v220), (i4::int8), (i8::numeric), (i8::float8))',
	'btree (lower(v220 COLLATE "C"))',
	"btree (((tz AT TIME ZONE 'UTC')::date), (ts AT TIME ZONE 'utc'))",
	"btree (date_trunc('week', ts), EXTRACT(year FROM day), (ts0::date))",
	'hash (txt)',
	"hash ((doc -> 'a' ->> 'b'))",
	"hash ((doc #>> '{a,-1}'))",
	'brin (v670, span)',
	'brin (f8 float8_minmax_multi_ops, tz timestamptz_minmax_multi_ops)',
	'brin (i8 int8_minmax_multi_ops, day date_minmax_multi_ops)',
	'brin (txt text_bloom_ops)',
	'gin (ints, codes, doc, words)',
	'gin (doc jsonb_path_ops)');

# Each of these rejects one of the values above, in UTF8.
my @traps = (
	'btree (txt)',
	'btree (v674)',
	'btree (i4) INCLUDE (num)',
	'btree (v670, ch)',
	'btree (txt) WHERE ' . guard('txt', 2720),
	'btree (txt) WHERE ' . guard('v10', 256),
	'btree (txt) WHERE ' . guard('txt', 256) . ' OR i4 > 0',
	'btree (pad) WHERE ' . guard('pad::text', 256),
	"btree (pad) WHERE pad = 'a'",
	"btree (txt) WHERE txt = ALL ('{}')",
	'btree (txt) WHERE hashtext(txt) & 0 = 0',
	'btree (lower(txt))',
	"btree ((doc ->> 'a'))",
	'btree ((txt::int))',
	'btree ((i4 + 1))',
	'btree (abs(i4))',
	'btree ((i8::int4))',
	'btree (i2) WHERE 1 / i4 > 0',
	'btree (substr(v10, 1, i2))',
	'btree ((day::timestamp))',
	"btree (date_trunc('month', ts))",
	"btree (date_trunc('day', ts0))",
	"btree ((tz AT TIME ZONE 'Asia/Tokyo'))",
	"hash ((raw ->> 'a'))",
	'btree (fussy(i4))',
	'brin (txt)',
	'brin (txt text_bloom_ops) WITH (pages_per_range = 512)',
	'brin (num numeric_minmax_multi_ops)',
	'gin (tags)');

sub pick { my @choices = @_; return $choices[ rand @choices ] }

sub random_btree
{
	my @sortable = grep { !/^(raw|doc|ints|tags|codes|words)$/ } sort keys %columns;
	my @values = (shuffle @sortable)[ 0 .. rand 4 ];
	my @guards = map { guard($_, pick(@guard_bytes)) }
	  grep { /^(txt|num|bin|pad|ch|v\d+)$/ && rand() < 0.8 } @values;
	my $included = @values > 1 && rand() < 0.5 ? pop @values : undef;

	return 'btree (' . join(', ', @values) . ')'
	  . ($included ? " INCLUDE ($included)" : '')
	  . (@guards ? ' WHERE ' . join(' AND ', @guards) : '');
}

# Rows of the nth values, each also with every column null in turn.
sub rows_for
{
	my @names = @_;
	my @rows;

	for my $n (0 .. 9)
	{
		my @row = map {
			my ($type, @values) = @{ $columns{$_} };
			"($values[$n % @values])::$type"
		} @names;

		push @rows, [@row];
		push @rows, map { [ @row[ 0 .. $_ - 1 ], 'NULL', @row[ $_ + 1 .. $#row ] ] }
		  0 .. $#row;
	}
	return join ', ', map { '($1, ' . join(', ', @$_) . ')' } @rows;
}

sub create_database
{
	my ($encoding) = @_;
	my $dbname = lc $encoding;

	$node->safe_psql('postgres',
		"CREATE DATABASE $dbname TEMPLATE template0 ENCODING '$encoding' LOCALE 'C'");
	$node->safe_psql(
		$dbname, qq{
		CREATE EXTENSION query_booster;
		CREATE DOMAIN short_text AS varchar(300);
		CREATE TYPE mood AS ENUM ('glad');
		CREATE FUNCTION fussy(int) RETURNS int IMMUTABLE RETURN 1 / \$1;
		CREATE FUNCTION wide(n int) RETURNS text
		  RETURN (SELECT string_agg($widest_character{$encoding}, '') FROM generate_series(1, n));
		CREATE FUNCTION narrow(n int) RETURNS text
		  RETURN (SELECT string_agg(chr(33 + (random() * 93)::int), '') FROM generate_series(1, n));
		CREATE FUNCTION digits(n int) RETURNS text
		  RETURN (SELECT string_agg((1 + random() * 8)::int::text, '') FROM generate_series(1, n));
		CREATE FUNCTION failure_of(statement text, part int) RETURNS text LANGUAGE plpgsql AS \$\$
		BEGIN
		  EXECUTE statement USING part;
		  RETURN '';
		EXCEPTION WHEN OTHERS THEN
		  RETURN SQLERRM;
		END \$\$;
	});
	return $dbname;
}

# For each definition: { built, failure_by_hand, failure_in_ours }.
sub try_definitions
{
	my ($encoding, @definitions) = @_;
	my $dbname = create_database($encoding);
	my ($setup, $probe) = ('', "SET TimeZone = 'UTC'; DO 'BEGIN PERFORM setseed(0); END';");

	while (my ($n, $definition) = each @definitions)
	{
		my $unquoted = $definition =~ s/'[^']*'//gr;
		my @names = uniq grep { $columns{$_} } $unquoted =~ /\w+/g;
		my $types = join ', ', map { "$_ $columns{$_}[0]" } @names;

		# So that a predicate may name these values.
		$types .= ", CHECK (txt IN ('a', 'b') OR true)" if grep { $_ eq 'txt' } @names;
		my $insert = "\$\$INSERT INTO t$n VALUES " . rows_for(@names) . '$$';

		$setup .= "CREATE TABLE t$n (part int, $types) PARTITION BY LIST (part);
			CREATE TABLE t${n}_hand PARTITION OF t$n FOR VALUES IN (1);
			CREATE TABLE t${n}_ours PARTITION OF t$n FOR VALUES IN (2);
			CREATE INDEX ON t${n}_hand USING $definition;
			CREATE INDEX qb_$n ON t${n}_hand USING $definition;
			COMMENT ON INDEX qb_$n IS 'query_booster v1 active btree id=1$n by_person';";
		$probe .= "SELECT EXISTS (SELECT FROM pg_index WHERE indrelid = oid),
			failure_of($insert, 1), failure_of($insert, 2)
			FROM pg_class WHERE relname = 't${n}_ours';";
	}
	$node->safe_psql($dbname, $setup);
	run_cycle($node, dbname => $dbname);

	my %results;
	for my $line (split /\n/, $node->safe_psql($dbname, $probe))
	{
		my ($built, $by_hand, $in_ours) = split /\|/, $line, -1;

		$results{ shift @definitions } = {
			built => $built eq 't',
			failure_by_hand => $by_hand,
			failure_in_ours => $in_ours
		};
	}
	return %results;
}

for my $encoding (sort keys %widest_character)
{
	my @random = uniq map { random_btree() } 1 .. 40;
	my @listed = (@safe, $encoding eq 'UTF8' ? @traps : ());
	my %results = try_definitions($encoding, uniq @listed, @random);
	my $built = grep { $results{$_}{built} } @random;

	is_deeply([ map { "$_: $results{$_}{failure_in_ours}" }
			  grep { $results{$_}{failure_in_ours} } sort keys %results ],
		[], "$encoding: no write fails on an index of ours");
	is_deeply([ grep { !$results{$_}{built} } @safe ],
		[], "$encoding: what is safe is built");
	ok($built >= 10 && $built < @random,
		"$encoding: $built random btrees are built, and others refused");
	next if $encoding ne 'UTF8';

	for my $trap (@traps)
	{
		ok(!$results{$trap}{built} && $results{$trap}{failure_by_hand},
			"refused, with cause: $trap")
		  or diag explain $results{$trap};
	}
}

SKIP:
{
	skip 'this server has no ICU', 1
	  unless $node->safe_psql('utf8',
		"SELECT count(*) FROM pg_collation WHERE collname = 'lt-x-icu'");

	# Lithuanian has the most special cases.  No later code point has a case.
	cmp_ok(
		$node->safe_psql(
			'utf8', q{
			SELECT max(greatest(octet_length(upper(c)), octet_length(lower(c))))
			FROM (SELECT chr(n) COLLATE "lt-x-icu" FROM generate_series(1, 131071) n
				  WHERE n NOT BETWEEN 55296 AND 57343) t (c)}),
		'<=', 8,
		'case mapping stays within the bytes allowed for a character');
}

done_testing();
