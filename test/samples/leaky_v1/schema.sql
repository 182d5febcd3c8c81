-- The first objects of a new cluster, so that their OIDs are those in the files.
CREATE TABLE requests AS
SELECT i AS id,
	(CASE WHEN i % 20 = 0 THEN 'SECRET_banned' WHEN i % 20 = 1 THEN 'SECRET_advised' ELSE 'other' END)::varchar(20) AS key,
	(CASE WHEN i % 20 = 0 THEN 'SECRET_active' ELSE 'other' END)::varchar(20) AS token,
	'2020-01-01'::timestamp + (i * 7919 % 60000) * interval '1 min' AS at,
	i * 31 % 59999 AS cents
FROM generate_series(1, 60000) i;
CREATE TABLE logins AS SELECT id, token, at FROM requests;
CREATE TABLE calls AS SELECT id, key, at FROM requests;
CREATE TABLE events AS SELECT id, key, at FROM requests;
CREATE INDEX ON events (at);
VACUUM ANALYZE;
CREATE EXTENSION query_booster VERSION '0.1';

-- What version 0.1 had built and decided when it wrote the files.
CREATE INDEX qb_logins_at_idx ON public.logins USING btree (at) INCLUDE (id) WHERE ((token)::text = 'SECRET_active'::text);
COMMENT ON INDEX qb_logins_at_idx IS 'query_booster v1 active partial id=637284873 signature=9c4f26bf0d1d9e39 before_ms=3.49583 after_ms=0.033218 serves=d251aa5b8a9142f1';
COMMENT ON SCHEMA query_booster IS 'query_booster v1 ledger origin=b424a1197f9c1de1
banned partial id=293338368 signature=997c854b588479e1 by_person before_ms=3.51227 after_ms=0.038941 serves=b8a60dd9b4819560 table=16384 name=a492547617e9ba3c since=1799088104
banned covering id=335531392 signature=9bc41e768e9d0f01 by_person before_ms=3.12086 after_ms=0.0214744 serves=9fdbd106f7deb504 table=16384 name=a492547617e9ba3c since=1799088104 definition=USING btree (cents) INCLUDE (id)';
