# Known statements that count on the rows staying where they are.
use strict;
use warnings FATAL => 'all';

use QueryBooster qw(:all);
use Reorder      qw(:all);
use Test::More;

my $node = start_node('main',
	conf => "query_booster.mode = recommend\nquery_booster.sample_rate = 1");
sql($node, <<~'END');
	CREATE TABLE plots (id int PRIMARY KEY, name text NOT NULL, size int);
	INSERT INTO plots SELECT g, 'plot ' || g % 5, g % 3 FROM generate_series(0, 19) g;
	CREATE TABLE rows (id int PRIMARY KEY, plot int NOT NULL, n int NOT NULL, code int UNIQUE,
					   note char(200) DEFAULT '', UNIQUE (plot, n));
	INSERT INTO rows SELECT g, g % 25, g / 25, nullif(g % 2, 0) * g FROM generate_series(0, 1499) g;
	CREATE VIEW plain AS SELECT id AS key, plot, n FROM rows;
	CREATE VIEW addressed AS SELECT ctid AS address, id FROM rows;
	CREATE VIEW "Outer View" AS TABLE addressed;
	CREATE VIEW second_page AS SELECT * FROM plain ORDER BY plot LIMIT 10 OFFSET 10;
	CREATE VIEW firm_page AS SELECT * FROM plain ORDER BY key LIMIT 10 OFFSET 10;
	CREATE FUNCTION page(int) RETURNS SETOF rows STABLE LANGUAGE sql
		AS 'SELECT * FROM rows LIMIT 10 OFFSET $1';
	CREATE FUNCTION parsed_page(int) RETURNS SETOF rows STABLE
		BEGIN ATOMIC SELECT * FROM rows LIMIT 10 OFFSET $1; END;

	-- Its doubt comes after those of statements, and spares us the rewrites.
	CREATE INDEX last_doubt ON rows USING brin (id);
	VACUUM ANALYZE;
	END

sub record_only
{
	my ($statement) = @_;

	delete local $ENV{PGOPTIONS};
	return sql($node, "CALL query_booster.reset(); $statement");
}

# "ctid", "OFFSET" or "none", with this as the one statement known.
sub doubt_after
{
	my ($statement) = @_;

	record_only($statement);
	my $outcome = reorder($node, propose_order($node, 'rows'));
	return $outcome =~ /last_doubt/ ? 'none'
	  : $outcome =~ /It is recommended.*statement.*?(ctid|OFFSET)/ ? $1
	  :                                                              $outcome;
}

# A statement that uses a temporary table has no exemplar.
my $temporary = 'CREATE TEMP TABLE t AS SELECT 1 AS one;';
my $long = join ', ', map { "n AS n$_" } 1 .. 300;
for my $case (
	[ ctid => "SELECT * FROM rows WHERE ctid = '(1,1)'" ],
	[ ctid => 'SELECT r."ctid" FROM rows r WHERE id = 5' ],
	[ ctid => "$temporary DELETE FROM rows USING t WHERE rows.CTID > '(999,0)'" ],
	[ ctid => 'SELECT * FROM "Outer View" WHERE id = 5' ],
	[ ctid => "$temporary SELECT * FROM t, addressed WHERE id = 5" ],
	[ ctid => "$temporary SELECT $long FROM t, rows WHERE id = 5" ],
	[ OFFSET => 'SELECT * FROM rows LIMIT 10 OFFSET 0' ],
	[ OFFSET => 'SELECT * FROM rows ORDER BY plot OFFSET 10 ROWS FETCH NEXT 10 ROWS ONLY' ],
	[ OFFSET => 'SELECT * FROM rows ORDER BY code LIMIT 10 OFFSET 10' ],
	[ OFFSET => 'SELECT * FROM plain ORDER BY plot OFFSET 1490' ],
	[ OFFSET => 'SELECT * FROM plots WHERE id IN (SELECT plot FROM rows LIMIT 5 OFFSET 5)' ],
	[ OFFSET => 'WITH r AS MATERIALIZED (TABLE rows) SELECT * FROM r LIMIT 5 OFFSET 5' ],
	[ OFFSET => 'PREPARE p AS SELECT * FROM rows LIMIT 5 OFFSET $1; EXECUTE p(0)' ],
	[ OFFSET => 'TABLE second_page' ],
	[ OFFSET => 'SELECT * FROM page(10)' ],
	[ OFFSET => 'SELECT * FROM parsed_page(10)' ],
	[ OFFSET => "$temporary SELECT * FROM t, rows LIMIT 10 OFFSET 10" ],
	[ OFFSET => 'SELECT * FROM (SELECT *, row_number() OVER () i FROM rows) r WHERE i BETWEEN 6 AND 10' ],
	[ OFFSET => 'SELECT * FROM (SELECT id, row_number() OVER (ORDER BY plot) i FROM rows) r WHERE i > 1490' ],
	[ none => 'SELECT * FROM (SELECT id, row_number() OVER (ORDER BY id) i FROM rows) r WHERE i > 1490' ],
	[ none => 'SELECT * FROM (SELECT id, row_number() OVER (PARTITION BY plot) i FROM rows) r WHERE i = 1' ],
	[ none => "$temporary SELECT * FROM t, rows LIMIT 10" ],
	[ none => "SELECT 'ctid offset' FROM rows LIMIT 10" ],
	[ none => 'SELECT * FROM rows ORDER BY plot LIMIT 10 FOR UPDATE' ],
	[ none => 'UPDATE rows SET n = n WHERE id IN (SELECT id FROM rows ORDER BY id LIMIT 0 OFFSET 5)' ],
	[ none => 'SELECT count(*) FROM (SELECT * FROM rows OFFSET 0) fenced' ],
	[ none => 'SELECT * FROM rows WHERE plot IN (SELECT id FROM plots LIMIT 2 OFFSET 2)' ],
	[ none => 'SELECT * FROM rows ORDER BY plot DESC, id LIMIT 10 OFFSET 10' ],
	[ none => 'SELECT * FROM rows WHERE plot = 3 ORDER BY n LIMIT 10 OFFSET 10' ],
	[ none => 'SELECT * FROM plain ORDER BY key LIMIT 10 OFFSET 10' ],
	[ none => 'SELECT * FROM rows r LEFT JOIN plots p ON p.id = r.plot ORDER BY r.id OFFSET 1490' ],
	[ none => 'SELECT plot, count(*) FROM rows GROUP BY 1 ORDER BY 2, 1 LIMIT 5 OFFSET 5' ],
	[ none => 'SELECT plot FROM rows ORDER BY 1 LIMIT 5 OFFSET 5' ],
	[ none => 'TABLE firm_page' ])
{
	my ($doubt, $statement) = @$case;

	is(doubt_after($statement), $doubt, substr "$doubt: $statement", 0, 100);
}

# Property: an order that is taken to be total leaves no two rows tied.
srand 12;
sub pick { return $_[ rand @_ ]; }
my $cleared = 0;
for (1 .. 24)
{
	my $from = join ' ', pick('rows r', '(SELECT * FROM rows WHERE n < 50) r'),
	  pick('JOIN', 'LEFT JOIN', 'RIGHT JOIN', 'FULL JOIN'), 'plots p ON',
	  pick('p.id = r.plot', 'p.size = r.plot', 'p.id = r.id'),
	  pick('', 'WHERE r.plot = 2', 'WHERE r.n = 1', 'WHERE r.n = 1 OR r.n = 2');
	my $order = join ', ', map { pick(qw(r.id r.id r.plot r.n r.code p.id p.name)) } 0 .. rand 3;

	next if doubt_after("SELECT * FROM $from ORDER BY $order LIMIT 5 OFFSET 5") ne 'none';
	$cleared++;
	is(sql($node, "SELECT count(*) FROM $from GROUP BY $order HAVING count(*) > 1"),
		'', "no ties in $from ORDER BY $order");
}
cmp_ok($cleared, '>', 0, 'some were taken to be total');

sql($node, 'DROP INDEX last_doubt; CALL query_booster.reset()');
my $run = start_reorder($node, propose_order($node, 'rows'), 'reorder_copied');
{
	delete local $ENV{PGOPTIONS};
	sql($node, 'SELECT * FROM rows LIMIT 10 OFFSET 0');
}
like(finish_reorder($node, $run), qr/OFFSET/, 'a statement from during the rewrite counts too');
ok(!is_ordered($node, 'rows'), 'and no row has moved');

done_testing();
