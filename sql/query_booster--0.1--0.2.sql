\echo Use "ALTER EXTENSION query_booster UPDATE" to load this file. \quit

-- These now start subtransactions, which parallel mode does not allow.
ALTER FUNCTION query_booster.export_workload() PARALLEL UNSAFE;
ALTER FUNCTION query_booster.findings() PARALLEL UNSAFE;

COMMENT ON FUNCTION query_booster.export_workload() IS
	'this database''s recorded statements, as a document for import_workload(); constants only of tables that the caller may read';
