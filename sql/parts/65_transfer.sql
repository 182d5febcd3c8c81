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

