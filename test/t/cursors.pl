# A cursor can do all that it could without us, and gets the same rows.
#
# The schemas "plain" and "tuned" have the same tables.  Only those in "tuned"
# get indexes and statistics of ours.
use strict;
use warnings FATAL => 'all';

use QueryBooster qw(:all);
use Test::More;

my $node = start_node('main', conf => 'log_statement = none');

sub sql { return $node->safe_psql('postgres', join ";\n", 'SET search_path = tuned, public', @_); }

my $last_id = 0;

sub add_index
{
	my ($table, $definition, $overflow) = @_;
	my $id = ++$last_id;
	my $mark = "query_booster v1 active btree id=$id";

	sql("CREATE INDEX qb_$id ON $table $definition", "COMMENT ON INDEX qb_$id IS '$mark'");
	sql("CREATE INDEX qb_${id}_over ON $table $overflow",
		"COMMENT ON INDEX qb_${id}_over IS '$mark overflow'")
	  if $overflow;
	return;
}

sql( "CREATE SCHEMA $_; SET search_path = $_", <<'SQL') for qw(plain tuned);
CREATE TABLE items (id int PRIMARY KEY, shelf int, bin int, tags int[], label text)
  WITH (fillfactor = 10);
INSERT INTO items SELECT n, n * 7919 % 97, n % 211, ARRAY[n % 500], 'l' || n % 301
  FROM generate_series(1, 6000) n;
INSERT INTO items SELECT n, 1, 1, '{}', 'l70' || repeat('a', 300) FROM generate_series(6001, 6005) n;
CREATE TABLE parts (LIKE items) PARTITION BY RANGE (id);
CREATE TABLE parts_1 PARTITION OF parts FOR VALUES FROM (0) TO (3000) WITH (fillfactor = 10);
CREATE TABLE parts_2 PARTITION OF parts DEFAULT WITH (fillfactor = 10);
INSERT INTO parts TABLE items;
CREATE TABLE shelves AS SELECT n AS shelf, n % 7 AS aisle FROM generate_series(0, 96) n;
CREATE VIEW sorted AS SELECT * FROM items ORDER BY shelf, label;
CREATE VIEW fenced WITH (security_barrier) AS SELECT * FROM items WHERE shelf < 3;
CREATE VIEW both_tables AS TABLE items UNION ALL TABLE parts;
VACUUM ANALYZE items, parts, shelves;
SQL

for my $table (qw(items parts_1 parts_2))
{
	add_index($table, '(shelf)');
	add_index($table, '(bin) INCLUDE (id)');
	add_index($table, 'USING gin (tags)');
	add_index($table, 'USING hash (upper(label))');
	add_index(
		$table,
		'(label) WHERE COALESCE(octet_length(label), 0) <= 256',
		'((COALESCE(octet_length(label), 0))) WHERE COALESCE(octet_length(label), 0) > 256');
}
sql('CREATE STATISTICS qb_stats ON shelf, bin FROM items',
	q{COMMENT ON STATISTICS qb_stats IS 'query_booster v1 active statistics id=90'},
	'ANALYZE items');

sql(<<'SQL');
CREATE FUNCTION public.open_cursor(how text, query text) RETURNS refcursor
LANGUAGE plpgsql AS $$
DECLARE c refcursor := 'c';
BEGIN
  IF how = 'OPEN' THEN OPEN c FOR EXECUTE query;
  ELSE EXECUTE format('DECLARE c %s CURSOR FOR %s', how, query);
  END IF;
  RETURN c;
END $$;

-- The rows, and which of the abilities it showed.  Leaves nothing changed.
CREATE FUNCTION public.try(schema text, how text, query text, OUT rows int[], OUT can text[])
LANGUAGE plpgsql SET search_path = public AS $$
DECLARE c refcursor; id int; back int[]; target text; changed int;
BEGIN
  PERFORM set_config('search_path', schema || ', public', true);
  rows := '{}'; can := '{}';
  c := open_cursor(how, query);
  LOOP FETCH c INTO id; EXIT WHEN NOT FOUND; rows := rows || id; END LOOP;
  BEGIN
    LOOP FETCH PRIOR FROM c INTO id; EXIT WHEN NOT FOUND; back := id || back; END LOOP;
    IF back = rows THEN can := can || 'retrace'::text; END IF;
    can := can || 'go back'::text;
  EXCEPTION WHEN object_not_in_prerequisite_state THEN
  END;
  CLOSE c;
  FOREACH target IN ARRAY '{items,parts}'::text[] LOOP
    BEGIN
      c := open_cursor(how, query);
      FETCH c INTO id;
      EXECUTE format('UPDATE %I SET id = id WHERE CURRENT OF c RETURNING id', target) INTO changed;
      IF changed IS NULL OR changed = id THEN can := can || ('update ' || target); END IF;
      RAISE invalid_cursor_state;
    EXCEPTION WHEN invalid_cursor_state THEN
    END;
  END LOOP;
  rows := ARRAY(SELECT unnest(rows) ORDER BY 1);
END $$;
SQL

my @filters = (
	'shelf = 5', 'shelf IN (5, 6, 7)', 'bin = 5', 'bin IN (5, 9)', q{upper(label) = 'L7'},
	'bin = 1 OR shelf = 2',
	'tags @> ARRAY[7]', q{label = 'l7'}, q{label BETWEEN 'l70' AND 'l70z'}, 'shelf = 5 AND bin < 99');
my @forms = (
	'SELECT id FROM items WHERE %s',
	'SELECT id FROM items WHERE %s ORDER BY id',
	'SELECT id FROM items WHERE %s ORDER BY shelf, id LIMIT 20',
	'SELECT id FROM items WHERE %s ORDER BY bin',
	'SELECT id FROM items WHERE %s FOR UPDATE',
	'SELECT id FROM parts WHERE %s',
	'SELECT id FROM parts WHERE %s ORDER BY shelf',
	'SELECT id FROM both_tables WHERE %s',
	'SELECT id FROM items WHERE %s UNION ALL SELECT id FROM items WHERE shelf = 6',
	'SELECT id FROM items JOIN shelves USING (shelf) WHERE %s ORDER BY shelf',
	'SELECT id FROM sorted WHERE %s',
	'SELECT max(id) FROM items WHERE %s GROUP BY shelf ORDER BY shelf',
	'SELECT id FROM items WHERE (%s) AND id > (SELECT min(aisle) FROM shelves)');
my @queries = (
	'SELECT id FROM sorted',
	'SELECT id FROM fenced',
	'SELECT id FROM items ORDER BY shelf',
	'SELECT DISTINCT shelf FROM items ORDER BY 1',
	'WITH w AS MATERIALIZED (SELECT id FROM items WHERE shelf = 5) TABLE w');
for my $form (@forms)
{
	push @queries, map { sprintf $form, $_ } @filters;
}

# The queries that lose a row or an ability, or go back wrongly only with us.
sub losses_between
{
	my ($plain, $tuned, $how, @tried) = @_;
	my $list = join ', ', map { "\$\$$_\$\$" } @tried;

	return sql(
		"SELECT query, plain.can, tuned.can
		 FROM unnest(ARRAY[$list]) query,
			  try('$plain', '$how', query) plain, try('$tuned', '$how', query) tuned
		 WHERE plain.rows <> tuned.rows OR plain.rows = '{}' OR NOT tuned.can @> plain.can
			OR ('go back' = ANY (tuned.can) AND 'retrace' <> ALL (tuned.can)
				AND 'go back' <> ALL (plain.can))");
}

sub losses { return losses_between('plain', 'tuned', @_) }

is(sql(qq{SELECT can FROM try('plain', '', '$queries[5]')}),
	'{retrace,"go back","update items"}', 'the probe sees each ability');
is(losses($_, @queries), '', "no loss to a cursor from $_") for 'OPEN', 'NO SCROLL';
is(losses('SCROLL', grep { !/FOR UPDATE/ } @queries), '', 'nor to one with SCROLL');

sub plan_of { return sql("EXPLAIN (COSTS OFF, VERBOSE) DECLARE c $_[0]") }

like(plan_of("NO SCROLL CURSOR FOR SELECT id FROM items WHERE $_"),
	qr/qb_/, "with NO SCROLL it uses the index: $_")
  for @filters;
for my $how ('', 'SCROLL')
{
	like(plan_of("$how CURSOR FOR SELECT id FROM $_"),
		qr/\A(?!.*Materialize).*qb_/s, "and with '$how': $_")
	  for map { ("items WHERE $_", "parts WHERE $_") } @filters;
}
like(plan_of("CURSOR FOR $_"), qr/qb_/, "also: $_")
  for 'SELECT label FROM items WHERE bin = 1',
  'SELECT id FROM items WHERE shelf = 1 FOR UPDATE',
  'SELECT count(*) FROM items WHERE tags @> ARRAY[7]';
like(plan_of('CURSOR FOR SELECT id FROM items ORDER BY shelf, id LIMIT 5'),
	qr/\AMaterialize.*qb_/s, 'one that has lost its sort stores its rows');
like(
	plan_of('CURSOR FOR SELECT id FROM items WHERE tags @> ARRAY[7] ORDER BY id'),
	qr/\AIndex Scan using items_pkey.*held back, to keep what the cursor can do/s,
	'EXPLAIN says why a cursor gets no index');

# Any sequence of moves, with an update at each stop.  Both tables have the
# rows of one key in the same order.
sql(<<'SQL');
CREATE FUNCTION public.wander(schema text, query text) RETURNS int[] LANGUAGE plpgsql AS $$
DECLARE c refcursor := 'c'; id int; changed int; seen int[];
BEGIN
  PERFORM set_config('search_path', schema || ', public', true), setseed(0.5);
  OPEN c FOR EXECUTE query;
  FOR step IN 1..300 LOOP
    EXECUTE format('FETCH %s %s c', CASE WHEN random() < 0.1 THEN 'ABSOLUTE' ELSE 'RELATIVE' END,
                   (random() * 60 - 28)::int) INTO id;
    changed := NULL;
    IF id IS NOT NULL THEN
      EXECUTE format('UPDATE %I SET id = id WHERE CURRENT OF c RETURNING id',
                     substring(query FROM 'items|parts')) INTO changed;
    END IF;
    seen := seen || id || changed;
  END LOOP;
  RAISE invalid_cursor_state;
EXCEPTION WHEN invalid_cursor_state THEN RETURN seen;
END $$;
SQL
is(sql("SELECT cardinality(a), a = wander('tuned', '$_') FROM wander('plain', '$_') a"),
	'600|t', "it moves as a sequential scan does: $_")
  for 'SELECT id FROM items WHERE bin = 1 OR shelf = 2',
  'SELECT * FROM parts WHERE shelf = 5',
  'SELECT id FROM items WHERE label BETWEEN $$l70$$ AND $$l70z$$',
  'SELECT (SELECT id + aisle - aisle FROM shelves LIMIT 1) FROM items WHERE shelf = (SELECT 6) LIMIT 50';

is( sql('BEGIN', 'DECLARE c CURSOR WITH HOLD FOR SELECT id FROM items WHERE tags @> ARRAY[7]',
		'MOVE 3 c', 'COMMIT', 'FETCH PRIOR c', 'FETCH LAST c'),
	"507\n5507", 'a retraced cursor can be held');

is( sql('CREATE TABLE chains (k int, v int, note int) WITH (fillfactor = 50)',
		'INSERT INTO chains SELECT n, n, 0 FROM generate_series(1, 5000) n',
		'CREATE INDEX qb_chains ON chains (k) INCLUDE (v)',
		q{COMMENT ON INDEX qb_chains IS 'query_booster v1 active btree id=89'},
		'UPDATE chains SET note = 1 WHERE k = 7',
		'VACUUM ANALYZE chains',
		'BEGIN', 'DECLARE c CURSOR FOR SELECT v FROM chains WHERE k = 7', 'MOVE c',
		'DELETE FROM chains WHERE CURRENT OF c RETURNING k'),
	7, 'WHERE CURRENT OF finds a row that has moved within its page');

is( sql('SET search_path = pg_catalog', 'BEGIN',
		"DECLARE c1 CURSOR FOR\nSELECT id FROM tuned.items WHERE tags @> ARRAY[7]",
		'MOVE ALL c1', 'MOVE BACKWARD ALL IN c1', 'FETCH c1',
		q{SELECT pg_stat_get_xact_numscans('tuned.qb_3'::regclass)}),
	"7\n1", 'a cursor of postgres_fdw uses the index, and can start again');

sub scans_by
{
	my ($statement) = @_;

	return sql('BEGIN', "DO \$\$DECLARE r record; BEGIN $statement; END\$\$",
		q{SELECT pg_stat_get_xact_numscans('qb_3'::regclass)});
}

my $tagged = 'SELECT id FROM items WHERE tags @> ARRAY[7]';
is(scans_by("FOR r IN $tagged LOOP END LOOP"), 1, 'a FOR loop keeps the index');
is(scans_by("FOR r IN EXECUTE '$tagged' LOOP END LOOP"), 1, 'also with EXECUTE');
is(scans_by("EXECUTE '$tagged'"), 1, 'and so does a statement that SPI just runs');
is(scans_by("r := ROW(ARRAY($tagged))"), 1, 'or an assignment');
is(scans_by(q{PERFORM ts_stat('SELECT ''a''::tsvector FROM items WHERE tags @> ARRAY[7]')}),
	1, 'or one that SPI opens as a cursor');

is( sql(<<'SQL'), 't', 'a cached plan keeps its abilities, custom and generic');
CREATE FUNCTION walk(wanted int) RETURNS bool LANGUAGE plpgsql AS $$
DECLARE c CURSOR FOR SELECT id FROM items WHERE tags @> ARRAY[wanted]; first int; again int;
BEGIN
  OPEN c; FETCH c INTO first; MOVE c; FETCH PRIOR FROM c INTO again;
  UPDATE items SET id = id WHERE CURRENT OF c;
  CLOSE c;
  RETURN first = again;
END $$;
SELECT bool_and(walk(n)) FROM generate_series(1, 12) n
SQL

# Of "SELECT * FROM t WHERE a = 1", and of "public.t".
sql('CREATE TABLE public.t AS SELECT id AS a FROM items',
	'CREATE INDEX ON public.t (a) INCLUDE (a)',
	'ANALYZE public.t',
	"COMMENT ON SCHEMA query_booster IS 'query_booster v1 ledger origin=0\nactive plan id=91"
	  . ' serves=d0cbacfa43d9d1a1 name=70936a2bd088e9a'
	  . " definition=enable_indexscan=off,enable_seqscan=off'");
like(sql('EXPLAIN SELECT * FROM t WHERE a = 1'), qr/Bitmap/, 'a plan rule leads to a bitmap');
is( sql('BEGIN', 'DECLARE c CURSOR FOR SELECT * FROM t WHERE a = 1', 'MOVE ALL c', 'FETCH PRIOR c'),
	1, 'but not for a cursor');

# An ordering changes what the user's own indexes cost.
my @affected = (
	'SELECT id FROM items WHERE shelf < 30 ORDER BY id',
	'SELECT id FROM items WHERE id < 900',
	'SELECT id FROM items WHERE shelf < 9',
	'SELECT id FROM items ORDER BY shelf');
for my $schema (qw(before moved))
{
	sql("CREATE SCHEMA $schema; SET search_path = $schema",
		'CREATE TABLE items AS SELECT n AS id, hashint4(n) & 127 AS shelf, md5(n::text) AS note
		 FROM generate_series(1, 20000) n',
		'ALTER TABLE items ADD PRIMARY KEY (id)',
		'CREATE INDEX by_shelf ON items (shelf)',
		'CREATE TABLE parts (id int)',
		$schema eq 'moved' ? 'CLUSTER items USING by_shelf' : (),
		'ANALYZE items');
}
isnt(losses_between('before', 'moved', 'OPEN', @affected), '', 'moving rows can cost abilities');
sql(    "COMMENT ON SCHEMA query_booster IS 'query_booster v1 ledger origin=0\n"
	  . "active ordering id=92 name=fb3fc79f414b9826 definition=(shelf)'");    # of "moved.items"
is(losses_between('before', 'moved', 'OPEN', @affected), '', 'but not if we moved them');

# On a scan by the policy's condition, the server could not tell the row.
is( sql(
		'SET enable_tidscan = off', 'SET random_page_cost = 0.01', 'SET cpu_tuple_cost = 0',
		'CREATE ROLE reader', 'GRANT USAGE ON SCHEMA tuned TO reader', 'GRANT ALL ON items TO reader',
		q{CREATE POLICY own ON items USING (label = 'l7')},
		'ALTER TABLE items ENABLE ROW LEVEL SECURITY',
		'SET ROLE reader', 'BEGIN', 'DECLARE c CURSOR FOR SELECT FROM items', 'MOVE c',
		'UPDATE items SET id = id WHERE CURRENT OF c RETURNING label'),
	'l7', 'WHERE CURRENT OF goes by the cursor, though a guarded index fits a policy');

# As psycopg2's named cursors and Django's iterator() send it.
my $named = 'CURSOR FOR SELECT * FROM public.ledger WHERE account = 7';
sql('CREATE TABLE public.ledger AS SELECT n AS id, hashint4(n) & 1023 AS account, md5(n::text)
	 FROM generate_series(1, 100000) n',
	'VACUUM ANALYZE ledger', 'CALL query_booster.reset()');
sql(('BEGIN', "DECLARE c $named", 'FETCH 2000 c', 'COMMIT') x 20);
run_cycle($node);
like(plan_of($named), qr/Retrace.*qb_ledger/s, 'a plain cursor gets an index of its own');

done_testing();
