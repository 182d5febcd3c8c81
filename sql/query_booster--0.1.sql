\echo Use "CREATE EXTENSION query_booster" to load this file. \quit

GRANT USAGE ON SCHEMA query_booster TO PUBLIC;

CREATE FUNCTION query_booster.warn_unless_preloaded() RETURNS void
AS 'MODULE_PATHNAME', 'qb_warn_unless_preloaded' LANGUAGE C;
SELECT query_booster.warn_unless_preloaded();
DROP FUNCTION query_booster.warn_unless_preloaded();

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

CREATE PROCEDURE query_booster.run()
LANGUAGE C AS 'MODULE_PATHNAME', 'qb_run';
COMMENT ON PROCEDURE query_booster.run() IS
	'run one whole cycle now, and return when every trial has its verdict';
REVOKE ALL ON PROCEDURE query_booster.run() FROM PUBLIC;

CREATE PROCEDURE query_booster.apply(id bigint)
LANGUAGE C AS 'MODULE_PATHNAME', 'qb_apply';
COMMENT ON PROCEDURE query_booster.apply(bigint) IS
	'carry out a recommendation';
REVOKE ALL ON PROCEDURE query_booster.apply(bigint) FROM PUBLIC;

CREATE PROCEDURE query_booster.revert(id bigint)
LANGUAGE C AS 'MODULE_PATHNAME', 'qb_revert';
COMMENT ON PROCEDURE query_booster.revert(bigint) IS
	'undo an optimization';
REVOKE ALL ON PROCEDURE query_booster.revert(bigint) FROM PUBLIC;

CREATE PROCEDURE query_booster.ban(id bigint)
LANGUAGE C AS 'MODULE_PATHNAME', 'qb_ban';
COMMENT ON PROCEDURE query_booster.ban(bigint) IS
	'undo an optimization and never make it again';
REVOKE ALL ON PROCEDURE query_booster.ban(bigint) FROM PUBLIC;

CREATE PROCEDURE query_booster.unban(id bigint)
LANGUAGE C AS 'MODULE_PATHNAME', 'qb_unban';
COMMENT ON PROCEDURE query_booster.unban(bigint) IS
	'let a banned optimization be tried again';
REVOKE ALL ON PROCEDURE query_booster.unban(bigint) FROM PUBLIC;

CREATE PROCEDURE query_booster.keep(id bigint)
LANGUAGE C AS 'MODULE_PATHNAME', 'qb_keep';
COMMENT ON PROCEDURE query_booster.keep(bigint) IS
	'hand an optimization over to the table''s owner';
REVOKE ALL ON PROCEDURE query_booster.keep(bigint) FROM PUBLIC;

CREATE PROCEDURE query_booster.remove_all()
LANGUAGE C AS 'MODULE_PATHNAME', 'qb_remove_all';
COMMENT ON PROCEDURE query_booster.remove_all() IS
	'drop everything that query_booster built, and forget the workload';
REVOKE ALL ON PROCEDURE query_booster.remove_all() FROM PUBLIC;

CREATE PROCEDURE query_booster.reset()
LANGUAGE C AS 'MODULE_PATHNAME', 'qb_reset';
COMMENT ON PROCEDURE query_booster.reset() IS
	'forget this database''s workload';
REVOKE ALL ON PROCEDURE query_booster.reset() FROM PUBLIC;

CREATE FUNCTION query_booster.report(format text DEFAULT 'text') RETURNS text
AS 'MODULE_PATHNAME', 'qb_report'
LANGUAGE C STRICT VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION query_booster.report(text) IS
	'what was changed, what was not and why, as one page of text or html';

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

CREATE FUNCTION query_booster.standby_validator(options text[], catalog oid)
RETURNS void
AS 'MODULE_PATHNAME', 'qb_standby_validator'
LANGUAGE C STRICT VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION query_booster.standby_validator(text[], oid) IS
	'check the options of a standby''s server or user mapping';

CREATE FUNCTION query_booster.export_workload()
RETURNS jsonb
AS 'MODULE_PATHNAME', 'qb_export'
LANGUAGE C VOLATILE PARALLEL RESTRICTED;
COMMENT ON FUNCTION query_booster.export_workload() IS
	'this database''s recorded statements, as a document for import_workload()';

CREATE FUNCTION query_booster.import_workload(
	document jsonb,
	fallback_role regrole DEFAULT NULL
)
RETURNS TABLE (imported integer, unchanged integer, skipped text[])
AS 'MODULE_PATHNAME', 'qb_import'
LANGUAGE C VOLATILE PARALLEL UNSAFE ROWS 1;
COMMENT ON FUNCTION query_booster.import_workload(jsonb, regrole) IS
	'add statements that were exported elsewhere to this database''s workload';
REVOKE ALL ON FUNCTION query_booster.import_workload(jsonb, regrole) FROM PUBLIC;
