CREATE FUNCTION query_booster.recommendations()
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
AS 'MODULE_PATHNAME', 'qb_recommendations'
LANGUAGE C VOLATILE PARALLEL RESTRICTED;
COMMENT ON FUNCTION query_booster.recommendations() IS
	'changes that are worth trying, most valuable first';

CREATE FUNCTION query_booster.optimizations()
RETURNS TABLE (
	id integer,
	table_name regclass,
	kind text,
	state text,
	ddl text,
	bytes bigint,
	before_ms double precision,
	after_ms double precision,
	saved_ms double precision,
	reason text,
	since timestamptz,
	last_used timestamptz,
	indexes regclass[],
	serves text[],
	shields text[],
	plan_before text,
	plan_after text
)
AS 'MODULE_PATHNAME', 'qb_optimizations'
LANGUAGE C VOLATILE PARALLEL RESTRICTED;
COMMENT ON FUNCTION query_booster.optimizations() IS
	'every known change, with its state and what was measured';

CREATE FUNCTION query_booster.history()
RETURNS TABLE (
	at timestamptz,
	id integer,
	table_name regclass,
	kind text,
	state text,
	definition text,
	reason text
)
AS 'MODULE_PATHNAME', 'qb_history'
LANGUAGE C VOLATILE PARALLEL RESTRICTED;
COMMENT ON FUNCTION query_booster.history() IS
	'the latest changes of state, oldest first';

