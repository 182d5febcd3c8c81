CREATE FUNCTION query_booster.status()
RETURNS TABLE (name text, value text, number double precision, problem text)
AS 'MODULE_PATHNAME', 'qb_status'
LANGUAGE C VOLATILE PARALLEL RESTRICTED ROWS 32;
COMMENT ON FUNCTION query_booster.status() IS
	'health, and what is wrong with the set-up';

CREATE FUNCTION query_booster.progress()
RETURNS TABLE (
	pid integer,
	job text,
	started_at timestamptz,
	phase text,
	table_name regclass,
	percent double precision,
	step text
)
AS 'MODULE_PATHNAME', 'qb_progress'
LANGUAGE C VOLATILE PARALLEL RESTRICTED ROWS 1;
COMMENT ON FUNCTION query_booster.progress() IS
	'what this database''s worker is doing now';

