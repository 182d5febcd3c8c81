CREATE FUNCTION query_booster.findings()
RETURNS TABLE (
	kind text,
	table_name regclass,
	query text,
	evidence text,
	suggestion text,
	ms_at_stake double precision
)
AS 'MODULE_PATHNAME', 'qb_findings'
LANGUAGE C VOLATILE PARALLEL RESTRICTED;
COMMENT ON FUNCTION query_booster.findings() IS
	'advice that a person must carry out, most time at stake first';

