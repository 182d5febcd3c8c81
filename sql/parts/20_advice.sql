CREATE FUNCTION query_booster.patterns()
RETURNS TABLE (
	table_name regclass,
	filter_columns text[],
	calls bigint,
	total_ms double precision,
	rows_scanned bigint,
	rows_kept bigint,
	scan_ratio double precision,
	query text,
	queryid bigint,
	verdict text,
	role regrole,
	recent_ms double precision,
	cancelled_calls bigint,
	last_seen timestamptz
)
AS 'MODULE_PATHNAME', 'qb_patterns'
LANGUAGE C VOLATILE PARALLEL RESTRICTED;
COMMENT ON FUNCTION query_booster.patterns() IS
	'how each known statement reads each table, and what is done about it';

CREATE FUNCTION query_booster.advise(query text)
RETURNS TABLE (
	id integer,
	table_name regclass,
	kind text,
	ddl text,
	estimated_speedup double precision,
	estimated_bytes bigint,
	reason text,
	serves text[]
)
AS 'MODULE_PATHNAME', 'qb_advise'
LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION query_booster.advise(text) IS
	'recommendations for one statement, which is planned but not run';

