CREATE FUNCTION query_booster.standby_validator(options text[], catalog oid)
RETURNS void
AS 'MODULE_PATHNAME', 'qb_standby_validator'
LANGUAGE C STRICT VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION query_booster.standby_validator(text[], oid) IS
	'check the options of a standby''s server or user mapping';

CREATE FOREIGN DATA WRAPPER query_booster_standby
	VALIDATOR query_booster.standby_validator;
COMMENT ON FOREIGN DATA WRAPPER query_booster_standby IS
	'standbys whose workload this database is tuned for';

