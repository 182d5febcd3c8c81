CREATE EXTENSION query_booster;
SET random_page_cost = 1.1;
-- ANALYZE then reads every row, and leaves nothing to chance.
SET default_statistics_target = 200;

SELECT setseed(0.1);
CREATE TYPE mood AS ENUM ('calm', 'cross');
CREATE DOMAIN code AS varchar(12);
CREATE TABLE visits AS
SELECT n AS id,
	   floor(random() * 20)::int AS site,
	   floor(random() * 200)::int AS room,
	   floor(random() * 5000)::int AS guest,
	   floor(random() * 5000)::int AS host,
	   floor(random() * 100000)::int AS minute,
	   (CASE WHEN random() < 0.01 THEN 'cross' ELSE 'calm' END)::mood AS mood,
	   left(md5(n::text), 12)::code AS "Door ""Code""",
	   CASE WHEN random() < 0.99 THEN n END AS left_at,
	   floor(random() * 100)::text AS answer,
	   repeat(md5(n::text), 6) AS note
FROM generate_series(1, 60000) AS n;
ALTER TABLE visits ADD PRIMARY KEY (id);
CREATE TABLE guests AS
SELECT n AS id, n % 1000 AS party FROM generate_series(0, 4999) AS n;
CREATE VIEW recent_visits AS SELECT * FROM visits WHERE minute > 100;
CREATE MATERIALIZED VIEW copied_visits AS SELECT guest, note FROM visits;
VACUUM ANALYZE visits, guests, copied_visits;

CREATE FUNCTION advice(query text) RETURNS SETOF text LANGUAGE sql AS $$
	SELECT kind || ': ' || replace(ddl, 'CREATE INDEX CONCURRENTLY ON ', '')
	FROM query_booster.advise(query) ORDER BY 1
$$;
\pset tuples_only
\pset format unaligned

-- Point columns go first, by ascending cardinality, then the order or range.
SELECT advice('SELECT note FROM visits WHERE room = 3 AND site = 4 ORDER BY minute LIMIT 1');
SELECT advice('SELECT note FROM visits WHERE minute BETWEEN 5 AND 900 AND site = 4');

-- A key has at most max_key_columns.
SET query_booster.max_key_columns = 1;
SELECT advice('SELECT note FROM visits WHERE room = 3 AND site = 4');
RESET query_booster.max_key_columns;

-- Directions and the place of nulls are kept.
SELECT advice('SELECT note FROM visits ORDER BY site DESC, left_at DESC NULLS LAST, id LIMIT 5');

-- min and max, IS NULL, IN lists of any length, and each arm of an OR.
SELECT advice('SELECT max(minute) FROM visits');
SELECT advice('SELECT note FROM visits WHERE left_at IS NULL');
SELECT advice(format('SELECT note FROM visits WHERE minute IN (%s)',
					 (SELECT string_agg(n::text, ',') FROM generate_series(1, 500) AS n)));
SELECT advice('SELECT note FROM visits WHERE guest = 7 OR host = 7');

-- Join keys: inner sides, anti-joins, LATERAL and subplans.
SELECT advice('SELECT note FROM guests g JOIN visits v ON v.guest = g.id WHERE party = 1');
SELECT advice('SELECT id FROM guests g WHERE party = 1 AND NOT EXISTS (SELECT FROM visits WHERE host = g.id)');
SELECT advice('SELECT note FROM guests g, LATERAL (SELECT note FROM visits WHERE guest = g.id LIMIT 50) v WHERE party = 1');

-- Parameters, as people type them, through a view, and in a write.
SELECT advice('  select NOTE from Recent_Visits where GUEST = $1 ; ');
SELECT advice('DELETE FROM visits WHERE host = 9');
SELECT advice('SELECT note FROM copied_visits WHERE guest = 9');

-- Enums, domains, quoted names and collations.
SELECT advice($$SELECT note FROM visits WHERE mood = 'cross'$$);
SELECT advice($$SELECT note FROM visits WHERE "Door ""Code""" = 'abc'$$);
SELECT advice($$SELECT note FROM visits ORDER BY "Door ""Code""" COLLATE "POSIX" LIMIT 1$$);

-- Two columns compared make a predicate; it holds no constant.
SELECT advice('SELECT note FROM visits WHERE guest = host');

-- Nothing for an expression that could raise, a scan that is needed, a small
-- table, a catalog, or a prefix of an existing key.
SELECT advice('SELECT note FROM visits WHERE answer::int = 7');
SELECT advice('SELECT note FROM visits WHERE minute > 10');
SELECT advice('SELECT id FROM guests WHERE party = 7');
SELECT advice('SELECT proname FROM pg_proc WHERE prorows = 7');
CREATE INDEX ON visits (guest, minute, room, site);
SELECT advice('SELECT note FROM visits WHERE guest = 7');

-- Nor for a table that is excluded.
SET query_booster.exclude = 'visits';
SELECT advice('SELECT note FROM visits WHERE host = 7');
RESET query_booster.exclude;

-- An inheritance child is a table of its own.
CREATE TABLE old_visits () INHERITS (visits);
INSERT INTO old_visits SELECT * FROM ONLY visits;
VACUUM ANALYZE old_visits;
SELECT advice('SELECT note FROM visits WHERE host = 7');

-- A partition whose columns are in another order stands for its parent.
CREATE TABLE stays (year int, guest int, note text) PARTITION BY LIST (year);
CREATE TABLE stays_1 PARTITION OF stays FOR VALUES IN (1);
CREATE TABLE stays_0 (note text, gone int, guest int, year int);
ALTER TABLE stays_0 DROP COLUMN gone;
ALTER TABLE stays ATTACH PARTITION stays_0 FOR VALUES IN (0);
INSERT INTO stays SELECT id % 2, guest, note FROM ONLY visits;
VACUUM ANALYZE stays;
SELECT advice('SELECT note FROM stays_0 WHERE guest = 7');

-- It builds nothing.
SELECT count(*) FROM pg_class WHERE relname LIKE 'qb\_%';

-- What cannot be advised is refused with the cause.
\set VERBOSITY terse
SELECT * FROM query_booster.advise(NULL);
SELECT * FROM query_booster.advise('');
SELECT * FROM query_booster.advise('SELEC 1');
SELECT * FROM query_booster.advise('SELECT * FROM nowhere');
SELECT :'LAST_ERROR_SQLSTATE' = '42P01' AS is_undefined_table;
SELECT * FROM query_booster.advise('SELECT 1; SELECT 2');
SELECT * FROM query_booster.advise('DROP TABLE guests');
CREATE ROLE regress_outsider;
SET ROLE regress_outsider;
SELECT * FROM query_booster.advise('SELECT note FROM visits WHERE host = 7');
RESET ROLE;
DROP ROLE regress_outsider;
