CREATE EXTENSION query_booster;
\set SHOW_CONTEXT never

-- The defaults, and who may change them.
SELECT name, boot_val, unit, context
FROM pg_settings
WHERE name ~ '^query_booster\.(mode|paused|naptime|min_(calls|rows|scan_ratio|gain)|expire_after|storage_budget|exclude|maintenance_window|save_constants|max_(key|ind|duty|table|build|repl).*)$'
ORDER BY name;

CREATE FUNCTION try(setting text, VARIADIC inputs text[])
RETURNS TABLE (input text, verdict text) LANGUAGE plpgsql AS $$
BEGIN
	FOREACH input IN ARRAY inputs LOOP
		BEGIN
			PERFORM set_config('query_booster.' || setting, input, true);
			verdict := 'accepted';
		EXCEPTION WHEN invalid_parameter_value THEN
			GET STACKED DIAGNOSTICS verdict = PG_EXCEPTION_DETAIL;
		END;
		RETURN NEXT;
	END LOOP;
END $$;

-- What people type is accepted; the rest is refused with the cause.
SELECT * FROM try('storage_budget', '50%', ' 50 % ', '150%', '2GB', '1.5 gb',
	'512kb', '0', '', 'half', '50', '-1GB', '2 GB each', '2 parsecs', '5 PB', 'NaN%');

SELECT * FROM try('exclude', '', 'audit', ' Audit.* , tmp_%, log_20?? ',
	'"My Schema" . "a ""b"", c"', 'a,b,', 'a b', 'a,,b', 'a.', 'db.a.b', '"a', '""', '''a''');

SELECT * FROM try('maintenance_window', '', '01:00-05:00', '22:00-04:00',
	'Sat,Sun 01:00-05:00', ' saturday , SUN  1:00 - 5:00 ', 'Fri-Mon 00:00-24:00',
	'Mon-Fri 02:00-03:00, 13:00-13:30; Sun 00:00-24:00;',
	'Sun', '01:00-05:00 Sun', 'Sat; 01:00-02:00', 'Son 01:00-05:00', '01:00', '1-5',
	'01:00-25:00', '01:60-02:00', '03:00-03:00');

SET query_booster.mode = 'Recommend';
SHOW query_booster.mode;
SET query_booster.mode = 'sometimes';
SET query_booster.expire_after = '7d';
SHOW query_booster.expire_after;
SET query_booster.min_calls = 0;

-- A misspelt name is no setting, and the server-wide ones are not a session's.
SET query_booster.min_cals = 5;
SET query_booster.paused = on;

CREATE ROLE regress_ordinary;
SET ROLE regress_ordinary;
SET query_booster.mode = 'off';
RESET ROLE;
DROP ROLE regress_ordinary;
