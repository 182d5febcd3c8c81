# Which statements count as the same one.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;
use Workload qw(:all);

my $node = start_node('main', conf => 'query_booster.sample_rate = 1');

$node->safe_psql('postgres',
	'CREATE TABLE t (a int, b text, c bool); CREATE TABLE "T" (a int)');

# Each group is one statement, and differs from every other group.
my @groups = (
	[
		'SELECT a FROM t WHERE a = 1',
		"select /* a /* nested */ 'remark */ A\nfrom \"t\" -- it's\nwhere a=-1.5e-3",
		'PREPARE p (int) AS SELECT a FROM t WHERE a = $1; EXECUTE p (1)',
		'EXPLAIN (ANALYZE, COSTS OFF) SELECT a FROM t WHERE a = 2',
		'DECLARE c CURSOR WITH HOLD FOR SELECT a FROM t WHERE a = 3'
	],
	['SELECT a FROM "T" WHERE a = 1'],
	['SELECT a FROM t WHERE a > 1'],
	[ 'SELECT a FROM t WHERE a IN (1)', 'SELECT a FROM t WHERE a IN (1, -2, NULL)' ],
	[ 'INSERT INTO t VALUES (1, NULL)', "INSERT INTO t VALUES (1, 'x'), (2, 'y')" ],
	[ 'SELECT a FROM t WHERE c = true', 'SELECT a FROM t WHERE c = FALSE' ],
	['SELECT a FROM t WHERE c IS TRUE'],
	['SELECT a FROM t WHERE c IS NULL'],
	['SELECT a, b FROM t ORDER BY 1'],
	['SELECT a, b FROM t ORDER BY 2'],);

$node->safe_psql('postgres', join ";\n", map {@$_} @groups);
is_deeply(
	[ sort map { $_->{calls} } statements($node, qr/./) ],
	[ sort map { scalar @$_ } @groups ],
	'groups of statements');

# Marks store shapes, so they must be the same in every release.
is(statement($node, qr/a > /)->{shape}, 'ac0ec9950558d68f', 'a known shape');

# However a string is written, it is one constant and none of it is shown.
srand 1;
my @pieces = ('secret', q('), q("), '\\', '$', '$$', '$a$', ';', '--', '/*', '*/', '(', "\n", ' ');
my @spellings = (
	sub { "'" . s/'/''/gr . "'" },
	sub { "E'" . s/(['\\])/\\$1/gr . "'" },
	sub { "U&'" . s/(['\\])/$1$1/gr . "'" },
	sub { "'secret'\n'" . s/'/''/gr . "'" },
	sub {"\$tag\$$_ \$tag\$"});
repeat(
	$node, 500,
	sub {
		local $_ = join '', map { $pieces[ rand @pieces ] } 0 .. rand 8;
		'SELECT a strings FROM t WHERE b = ' . $spellings[ rand @spellings ]->() . ' AND c';
	});
$node->safe_psql(
	'postgres', q{SET standard_conforming_strings = off; SET escape_string_warning = off;
	SELECT a strings FROM t WHERE b = 'it\'s secret' AND c});

my $s = statement($node, qr/strings/);
is("$s->{calls}: $s->{query}", '501: SELECT a strings FROM t WHERE b = $1 AND c', 'random strings');

done_testing();
