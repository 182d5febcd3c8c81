CREATE EXTENSION query_booster;
CREATE TABLE t (a int, b int, "c USING d" int);
CREATE INDEX qb_t ON t (a);
CREATE VIEW ours AS
	SELECT id, table_name, kind, state, ddl, indexes FROM query_booster.optimizations();

CREATE FUNCTION try(object text, VARIADIC comments text[])
RETURNS TABLE (comment text, listed text) LANGUAGE plpgsql AS $$
BEGIN
	FOREACH comment IN ARRAY comments LOOP
		EXECUTE format('COMMENT ON %s IS %L', object, comment);
		SELECT string_agg(concat_ws(' ', state, kind, id), ', ') INTO listed FROM ours;
		RETURN NEXT;
	END LOOP;
	EXECUTE format('COMMENT ON %s IS NULL', object);
END $$;

-- Only a whole, well-formed mark of this version makes an index ours.
SELECT * FROM try('INDEX qb_t',
	'query_booster v1 active btree id=7',
	'query_booster v1 trial brin id=999999999 serves=1,ff',
	'query_booster v2 active btree id=7',
	'query_booster v11 active btree id=7',
	'query_booster v1 active btree id=7 (mine now)',
	' query_booster v1 active btree id=7',
	'query_booster v1 active btree',
	'query_booster v1 active btree id=0',
	'query_booster v1 active btree id=-7',
	'query_booster v1 active btree id=4294967303',
	'query_booster v1 lively btree id=7',
	'query_booster v1 active rtree id=7',
	'query_booster v1 active plan id=7',
	'query_booster v1 active btree id=7 before_ms=NaN',
	'query_booster v1 active btree id=7 before_ms=1e999',
	'query_booster v1 active btree id=7 shields=1,',
	'query_booster v1 active btree id=7 shields=10000000000000000');
SELECT listed FROM try('INDEX qb_t',
	'query_booster v1 active btree id=7 shields=1' || repeat(',1', 1000000));

-- So must the name be ours, and an index that enforces something never is.
CREATE INDEX mine ON t (a);
CREATE UNIQUE INDEX qb_unique ON t (a);
SELECT * FROM try('INDEX mine', 'query_booster v1 active btree id=7')
UNION ALL SELECT * FROM try('INDEX qb_unique', 'query_booster v1 active btree id=7');

-- No damage to a mark or to the ledger makes reading them fail.  The names
-- in the ledgers below are the hashes of public.t and public.p.
CREATE FUNCTION mutants(original text) RETURNS text[] LANGUAGE sql AS $$
	SELECT array_agg(overlay(original
		PLACING substr(E' ,=-.e9fx"();\n', 1 + (random() * 13)::int, (random() * 2)::int)
		FROM 1 + (random() * length(original))::int FOR (random() * 3)::int))
	FROM generate_series(1, 500)
$$;
SELECT setseed(0.5);
SELECT count(listed) BETWEEN 1 AND 499 AS some_survive
FROM try('INDEX qb_t', VARIADIC mutants('query_booster v1 active btree id=7 '
	'signature=abc by_person before_ms=1.5 after_ms=0.1 keep_for_s=9 serves=1,2 shields=3'));
SELECT count(listed) BETWEEN 1 AND 499 AS some_survive
FROM try('SCHEMA query_booster', VARIADIC mutants(E'query_booster v1 ledger origin=1\n'
	'active ordering id=7 signature=abc table=1 name=70936a2bd088e9a since=5 definition=(a, "b")'));

-- A ledger's definition cannot smuggle statements into the DDL we show.
SELECT listed FROM try('SCHEMA query_booster',
	E'query_booster v1 ledger\nactive ordering id=7 name=70936a2bd088e9a definition=(a)',
	E'query_booster v1 ledger\nactive ordering id=7 name=70936a2bd088e9a definition=(a); DROP TABLE t',
	E'query_booster v1 ledger\nactive ordering id=7 name=70936a2bd088e9a definition=(f(a))',
	E'query_booster v1 ledger\nactive plan id=7 serves=1 name=70936a2bd088e9a definition=jit=off''',
	E'query_booster v2 ledger\nactive ordering id=7 name=70936a2bd088e9a definition=(a)');

-- Without a journal, definitions come from the catalog.  A pair is one row.
CREATE INDEX qb_main ON t ("c USING d") WHERE b <= 5;
CREATE INDEX qb_rest ON t (b) WHERE NOT b <= 5;
CREATE STATISTICS qb_statistics ON a, "c USING d" FROM t;
COMMENT ON INDEX qb_main IS 'query_booster v1 active btree id=1';
COMMENT ON INDEX qb_rest IS 'query_booster v1 active btree id=1 overflow';
COMMENT ON STATISTICS qb_statistics IS 'query_booster v1 active statistics id=2';

-- So is a partitioned table.  A copied id on another table is another row.
CREATE TABLE p (a int, b int) PARTITION BY LIST (a);
CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1);
CREATE TABLE p2 PARTITION OF p FOR VALUES IN (2);
CREATE INDEX qb_p1 ON p1 (b);
CREATE INDEX qb_p2 ON p2 (b);
COMMENT ON INDEX qb_p1 IS 'query_booster v1 active btree id=1';
COMMENT ON INDEX qb_p2 IS 'query_booster v1 trial btree id=1';
COMMENT ON INDEX qb_t IS 'query_booster v1 active btree id=3';
COMMENT ON SCHEMA query_booster IS E'query_booster v1 ledger\n'
	'active ordering id=4 name=70932a2bd0887ce definition=(b, a)\n'
	'active plan id=5 serves=1 name=70936a2bd088e9a definition=enable_nestloop=off,work_mem=8MB';
\pset format unaligned
SELECT * FROM ours ORDER BY id;

-- The DDL runs as given, though each row is sent as one string.
SELECT ddl FROM ours ORDER BY id \gexec
SELECT count(*) FROM pg_indexes WHERE tablename IN ('t', 'p1', 'p2') AND indexname ~ '_idx';
SHOW enable_nestloop;

-- An index that a user's partitioned index adopts is no longer ours.
CREATE INDEX qb_adopted ON p1 (a);
COMMENT ON INDEX qb_adopted IS 'query_booster v1 active btree id=6';
SELECT indexes FROM ours WHERE id = 6;
CREATE INDEX users ON ONLY p (a);
ALTER INDEX users ATTACH PARTITION qb_adopted;
SELECT indexes FROM ours WHERE id = 6;
