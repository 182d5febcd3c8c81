# A trigram index of ours finds every row, whatever the locales and the text.
use strict;
use warnings FATAL => 'all';

use QueryBooster qw(:all);
use Test::More;

my $seed = $ENV{QB_SEED} // 1;
my $node = start_node('main', conf => 'log_statement = none');
my $version = $node->safe_psql('postgres', 'SHOW server_version_num');
my $has_icu =
  $node->safe_psql('postgres', q{SELECT count(*) FROM pg_collation WHERE collname = 'und-x-icu'});

my %databases = (
	libc => q{LOCALE 'C.UTF-8'},
	c => q{LOCALE 'C'},
	$has_icu
	? ( icu => q{LOCALE 'C.UTF-8' LOCALE_PROVIDER icu ICU_LOCALE 'und'},
		turkish => q{LOCALE 'C.UTF-8' LOCALE_PROVIDER icu ICU_LOCALE 'tr'},
		icu_over_c => q{LOCALE 'C' LOCALE_PROVIDER icu ICU_LOCALE 'lt'})
	: (),
	$version >= 170000 ? (builtin => q{LOCALE 'C' LOCALE_PROVIDER builtin BUILTIN_LOCALE 'C.UTF-8'}) : (),
	$version >= 180000
	? (full => q{LOCALE 'C.UTF-8' LOCALE_PROVIDER builtin BUILTIN_LOCALE 'PG_UNICODE_FAST'})
	: ());
my @collations = ('default', 'utf8', $has_icu ? 'und-x-icu' : ());
my @more_collations = (
	'C',
	$has_icu ? qw(tr-x-icu lt-x-icu) : (),
	$version >= 180000 ? 'pg_unicode_fast' : ());

# Kelvin, dotted and dotless I, a dot, an accent, I grave, sigmas, sharp s,
# long s, a title-case digraph, an ideograph.
my $letters = join ', ',
  (map { "'$_'" } split(//, 'aaabbAiiIIkKjJsS1  _%.\\')),
  map { "chr($_)" } 0x212A, 0x130, 0x131, 0x307, 0x301, 0xCC, 0x3A3, 0x3A3, 0x3C2, 0x3C3, 0x391,
  0xDF, 0x1E9E, 0x17F, 0x1C5, 0x4E2D;

my $setup = <<"SQL" . <<'SQL';
CREATE EXTENSION pg_trgm;
CREATE COLLATION utf8 (locale = 'C.utf8');
SELECT setseed(1.0 / $seed);
CREATE TABLE words AS
SELECT n, string_agg(letters[1 + floor(random() * cardinality(letters))], '') AS word
FROM generate_series(1, 210) n, generate_series(1, 6), (VALUES (ARRAY[$letters])) v (letters)
GROUP BY n ORDER BY n;
SQL

-- Searches that each match some word under some locale.
CREATE TABLE searches AS
SELECT n, operator, CASE
    WHEN operator LIKE '~~%' THEN lead || regexp_replace(part, '[\\%_]', '\\\&', 'g') || '%'
    WHEN operator LIKE '~%' THEN (ARRAY['', '', '(?c)', '[^b]?', '(?:b|)'])[1 + n % 5]
                                 || regexp_replace(part, '[\\.]', '\\\&', 'g')
    ELSE word END COLLATE "default" AS pattern
FROM words,
     LATERAL (SELECT (ARRAY['~~*', '~~*', '~~*', '~~', '~', '~*', '='])[1 + n % 7],
                     (ARRAY['%', '%', '_', ''])[1 + n % 4]) o (operator, lead),
     LATERAL (SELECT substr(word, 1 + length(lead), 3 + n % 2)) p (raw),
     LATERAL (SELECT CASE WHEN operator NOT LIKE '%*' THEN raw WHEN n % 3 = 0 THEN upper(raw)
                          WHEN n % 3 = 1 THEN lower(raw COLLATE utf8)
                          ELSE translate(raw, U&'\212A\0130I\03A3', U&'ki\0131\03C2') END) c (part);

-- Each known trap, so that no seed can miss one.
INSERT INTO words SELECT 0, unnest(ARRAY[U&'ab\212Aab', U&'ab\0130ab', U&'abI\0307ab', 'abIab',
  U&'ab\0131ab', U&'ab\00CCab', U&'ab\03A3ab', U&'ab\03A3', U&'ab\03C2']);
INSERT INTO searches SELECT 0, operator, format(form, letter)
FROM (VALUES ('~~*', '%%ab%s%%'), ('~~*', '%%ab%sab'), ('~~', '%%ab%s%%'), ('~*', 'ab%s')) f (operator, form),
     unnest(ARRAY['k', 'i', 'I', U&'\0131', U&'\03A3', U&'\03C2']) letter;

CREATE FUNCTION found(query text, without text) RETURNS text LANGUAGE plpgsql
SET enable_seqscan = on SET enable_bitmapscan = on SET jit_above_cost = -1 AS $$
DECLARE result text;
BEGIN
  PERFORM set_config(without, 'off', true);
  EXECUTE format('SELECT count(*) || '' '' || sum(n) FROM (%s) q', query) INTO result;
  RETURN result;
END $$;

CREATE VIEW queries AS
SELECT format('SELECT n FROM t WHERE word %s %L', operator, pattern) AS query FROM searches
UNION ALL
SELECT format('SELECT n FROM t WHERE word %s ANY (%L) OR word LIKE ''%%bab%%''', operator, array_agg(pattern))
FROM searches GROUP BY operator, n / 70
UNION ALL
SELECT DISTINCT format('SELECT x.n FROM searches, LATERAL (SELECT n FROM t WHERE word %s pattern'
                       ' OFFSET 0) x WHERE operator = %1$L', operator) FROM searches;

CREATE VIEW misses AS
SELECT query FROM queries
WHERE found(query, 'enable_seqscan') IS DISTINCT FROM found(query, 'enable_bitmapscan');
SQL

my $mark = q{COMMENT ON INDEX qb_1 IS 'query_booster v1 active gin id=1'; GRANT SELECT ON t TO PUBLIC};

sub make_table
{
	my ($collation) = @_;

	return qq{SET client_min_messages = warning; DROP TABLE IF EXISTS t;
		CREATE TABLE t AS SELECT n, word COLLATE "$collation" FROM words;
		CREATE INDEX qb_1 ON t USING gin (word gin_trgm_ops);};
}

for my $dbname (sort keys %databases)
{
	$node->safe_psql('postgres',
		"CREATE DATABASE \"$dbname\" TEMPLATE template0 ENCODING 'UTF8' $databases{$dbname}");
	$node->safe_psql($dbname, $setup);
	is($node->safe_psql($dbname, make_table($_) . "$mark; TABLE misses"),
		'', "database $dbname, collation $_")
	  for @collations, $dbname eq 'libc' ? @more_collations : ();
}

isnt($node->safe_psql('c', make_table('utf8') . 'TABLE misses'),
	'', 'the same searches do miss rows in an index that is not ours');

# What the index is searched for, or '' if it is not.
sub searched
{
	my ($dbname, $collation, $condition) = @_;
	my $plan = $node->safe_psql(
		$dbname, make_table($collation) . "$mark;
		SET enable_seqscan = off; SET plan_cache_mode = force_generic_plan;
		PREPARE p (text) AS SELECT FROM t WHERE $condition; EXPLAIN EXECUTE p('%abc%')");

	return $plan =~ /Index Cond: \(word (.*)\)/ ? $1 : '';
}

is(searched('libc', 'default', "word $_->[0]"), $_->[1], "the ordinary case: $_->[0]")
  for [ q{ILIKE '%kit_1%'}, q{~~* '%kit_1%'::text} ], [ 'ILIKE $1', '~~* $1' ],
  [ q{~* '^ab[c-e]+\d'}, q{~* '^ab[c-e]+\d'::text} ], [ q{= 'abc'}, q{= 'abc'::text} ];
is(searched('libc', 'default', q{word % 'abc'}), '', 'similarity depends on a setting');

is( $node->safe_psql(
		'libc', q{SELECT count(*) FROM generate_series(1, 131071) n
		WHERE CASE WHEN n BETWEEN 55296 AND 57343 THEN false
			  WHEN chr(n) <> lower(chr(n)) THEN show_trgm(chr(n)) <> show_trgm(lower(chr(n))) END}),
	0,
	'in the C library, a letter and its small form make the same trigrams');

SKIP:
{
	skip 'this server has no ICU', 6 unless $has_icu;

	like(searched('icu', 'default', q{word ILIKE '%smithkline%'}), qr/'%smithkline%'/, 'ICU keeps ASCII');
	like(searched('libc', 'tr-x-icu', q{word ILIKE U&'%y\0131lmaz kit%'}),
		qr/'%y%lmaz k%t%'/, 'a doubtful letter becomes a wildcard');
	like(searched('libc', 'und-x-icu', 'word ILIKE $1'), qr/regexp_replace\(\$1/, 'also in a parameter');

	$node->safe_psql(
		'libc', q{CREATE EXTENSION query_booster;
		CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level1', deterministic = false)});
	is(searched('libc', 'blind', q{word = 'abc'}), '', 'a nondeterministic collation allows no search');

	# As in fit.pl, a definition is copied to a second partition only if it passes.
	for my $case ([ 'blind', 0 ], [ '"und-x-icu"', 1 ])
	{
		my ($collation, $copies) = @$case;

		$node->safe_psql(
			'libc', "CREATE TABLE p$copies (n int, word text COLLATE $collation) PARTITION BY LIST (n);
			CREATE TABLE p${copies}_hand PARTITION OF p$copies FOR VALUES IN (1);
			CREATE TABLE p${copies}_ours PARTITION OF p$copies FOR VALUES IN (2);
			CREATE INDEX qb_p$copies ON p${copies}_hand USING gin (word gin_trgm_ops);
			COMMENT ON INDEX qb_p$copies IS 'query_booster v1 active gin id=2$copies by_person'");
		run_cycle($node, dbname => 'libc');
		is( $node->safe_psql('libc',
				"SELECT count(*) FROM pg_index WHERE indrelid = 'p${copies}_ours'::regclass"),
			$copies,
			"whether one is built under $collation");
	}
}

done_testing();
