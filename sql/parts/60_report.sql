CREATE FUNCTION query_booster.report(format text DEFAULT 'text') RETURNS text
AS 'MODULE_PATHNAME', 'qb_report'
LANGUAGE C STRICT VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION query_booster.report(text) IS
	'what was changed, what was not and why, as one page of text or html';

