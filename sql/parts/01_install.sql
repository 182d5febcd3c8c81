CREATE FUNCTION query_booster.warn_unless_preloaded() RETURNS void
AS 'MODULE_PATHNAME', 'qb_warn_unless_preloaded' LANGUAGE C;
SELECT query_booster.warn_unless_preloaded();
DROP FUNCTION query_booster.warn_unless_preloaded();

