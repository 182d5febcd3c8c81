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

