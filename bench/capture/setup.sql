-- Beside pgbench's own tables.
CREATE TABLE log (id int, note text);

CREATE TABLE parts (id int PRIMARY KEY, balance int) PARTITION BY RANGE (id);
SELECT format('CREATE TABLE parts_%s PARTITION OF parts FOR VALUES FROM (%s) TO (%s)',
			  i, i * 10, i * 10 + 10)
FROM generate_series(0, 999) i \gexec
INSERT INTO parts SELECT i, 0 FROM generate_series(0, 9999) i;

-- An index of ours, from which some other statement is shielded.
CREATE TABLE tuned AS SELECT aid, bid, abalance, filler FROM pgbench_accounts;
CREATE INDEX qb_tuned_aid ON tuned (aid);
COMMENT ON INDEX qb_tuned_aid IS 'query_booster v1 active btree id=1';
CREATE TABLE shielded AS TABLE tuned;
CREATE INDEX qb_shielded_aid ON shielded (aid);
COMMENT ON INDEX qb_shielded_aid IS
	'query_booster v1 active btree id=2 shields=00000000000000ff';

CREATE TABLE sales AS
SELECT i % 100 + 1 AS customer, i % 7 AS region, (i % 1000)::numeric / 10 AS price
FROM generate_series(1, 120000) i;

CREATE FUNCTION read_ten(first int) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
	balance int;
BEGIN
	FOR id IN first .. first + 9 LOOP
		SELECT abalance INTO balance FROM pgbench_accounts WHERE aid = id;
	END LOOP;
	RETURN balance;
END $$;

VACUUM ANALYZE;
