# A cursor that says nothing about scrolling can do all that it did before.
use strict;
use warnings FATAL => 'all';

use QueryBooster qw(:all);
use Test::More;

my $node = start_node('main');

sub sql { return $node->safe_psql('postgres', shift); }

sub add_index
{
	my ($id, $kind, $definition) = @_;

	sql("CREATE INDEX qb_$id ON items $definition;
		 COMMENT ON INDEX qb_$id IS 'query_booster v1 active $kind id=$id'");
	return;
}

# Errors and all.  The rows that it moves back to are the ones it has seen.
sub go_back
{
	my (undef, $rows, $error) = $node->psql(
		'postgres', "BEGIN; DECLARE c CURSOR FOR $_[0];
		FETCH 1 FROM c; MOVE 2 IN c; MOVE BACKWARD 1 IN c; FETCH PRIOR FROM c");
	my ($first, $again) = split /\n/, $rows;

	return $error || ($first eq $again ? 'the same row' : 'another row');
}

sql('CREATE TABLE items AS
	 SELECT n AS id, n * 7919 % 997 AS shelf, ARRAY[n % 500] AS tags
	 FROM generate_series(1, 30000) n; ANALYZE items');
my @statements = (
	'SELECT id FROM items WHERE shelf = 1 OR shelf = 2',
	'SELECT id FROM items WHERE tags @> ARRAY[7]',
	'SELECT id FROM items ORDER BY shelf, id LIMIT 5');

is(go_back($_), 'the same row', "untuned: $_") for @statements;
add_index(1, 'btree', '(shelf)');
add_index(2, 'gin', 'USING gin (tags)');
is(go_back($_), 'the same row', "tuned: $_") for @statements;

like(sql("EXPLAIN DECLARE c NO SCROLL CURSOR FOR $_"),
	qr/qb_/, "with NO SCROLL it uses the index: $_")
  for @statements;
like(sql("EXPLAIN DECLARE c CURSOR FOR $_"), qr/qb_/, "also without: $_")
  for $statements[2], 'SELECT id FROM items WHERE shelf = 1',
  'SELECT count(*) FROM items WHERE tags @> ARRAY[7]';

is( sql("BEGIN; DECLARE c CURSOR FOR $statements[0]; MOVE 1 IN c;
		 UPDATE items SET id = 0 WHERE CURRENT OF c RETURNING id"),
	0,
	'WHERE CURRENT OF still works');

done_testing();
