# A reordered table differs from the original in its order alone.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Reorder      qw(:all);
use Test::More;

my $node = start_node('main',
	init => [ extra => ['--data-checksums'] ],
	conf => "allow_in_place_tablespaces = on\nquery_booster.mode = recommend");

# All that the catalogs say about a table, but for its files and their sizes.
sub description
{
	my ($table) = @_;

	return sql($node, <<~"END");
		CREATE TEMP VIEW parts AS
		WITH heaps(oid) AS (SELECT unnest(ARRAY[oid, reltoastrelid]) FROM pg_class
							WHERE oid = '$table'::regclass)
		SELECT oid FROM heaps
		UNION SELECT indexrelid FROM pg_index WHERE indrelid IN (TABLE heaps);
		SELECT to_jsonb(c) - '{relfilenode,relpages,reltuples,relallvisible,relallfrozen,relfrozenxid,relminmxid}'::text[],
			   obj_description(oid)
		FROM pg_class c JOIN parts USING (oid) ORDER BY oid;
		SELECT i FROM pg_index i JOIN parts ON oid = indexrelid ORDER BY oid;
		SELECT a FROM pg_attribute a JOIN parts ON oid = attrelid ORDER BY oid, attnum;
		SELECT c FROM pg_constraint c WHERE conrelid = '$table'::regclass ORDER BY oid;
		END
}

sql($node, <<~'END');
	CREATE EXTENSION pg_visibility;
	CREATE TABLESPACE elsewhere LOCATION '';
	CREATE ROLE owner;
	END
create_scattered($node, 'rich');
sql($node, <<~'END');
	ALTER TABLE rich OWNER TO owner, ADD junk text, ADD span int4range, ADD rank int,
		SET (fillfactor = 70, parallel_workers = 1, toast.autovacuum_enabled = off),
		SET TABLESPACE elsewhere;
	UPDATE rich SET junk = 'x', span = int4range(id, id + 1), rank = id;
	ALTER TABLE rich DROP junk, ADD late int DEFAULT 7, ADD UNIQUE (rank) DEFERRABLE,
		ADD EXCLUDE USING gist (span WITH &&), REPLICA IDENTITY USING INDEX rich_pkey;
	CREATE INDEX rich_partial ON rich (md5(note) text_pattern_ops DESC) INCLUDE (n)
		WITH (fillfactor = 50) TABLESPACE elsewhere WHERE plot > 500;
	DROP INDEX rich_plot;
	CREATE INDEX rich_brin ON rich
		USING brin (plot int4_minmax_multi_ops(values_per_range = 8)) WITH (pages_per_range = 2);
	CREATE INDEX rich_hash ON rich USING hash (note);
	CREATE INDEX rich_gin ON rich USING gin ((ARRAY[plot, late]));
	CREATE INDEX rich_spgist ON rich USING spgist (left(note, 8));
	CREATE INDEX rich_sum ON rich ((plot + n));
	COMMENT ON INDEX rich_hash IS 'for look-ups';
	GRANT SELECT ON rich TO PUBLIC;
	END

# One statement for each kind of index.
my $lookups = <<~'END';
	SET enable_seqscan = off;
	SELECT sum(n + id) FROM rich WHERE id BETWEEN 40 AND 400;
	SELECT sum(n + id) FROM rich WHERE md5(note) LIKE 'a%' AND plot > 500;
	SELECT sum(n + id) FROM rich WHERE note = md5('251.1') || md5('251.2') || md5('251.3');
	SELECT sum(n + id) FROM rich WHERE ARRAY[plot, late] @> '{919,7}';
	SELECT sum(n + id) FROM rich WHERE left(note, 8) ^@ 'b';
	SELECT sum(n + id) FROM rich WHERE span && '[40,400)';
	SELECT sum(n + id) FROM rich WHERE plot BETWEEN 10 AND 200
	END

# Dead row versions break each constraint, and one snapshot misses a new row.
sql($node, <<~'END');
	SET ROLE owner;
	UPDATE rich SET rank = 101 - rank, n = 1 WHERE id <= 100;
	UPDATE rich SET n = 2 WHERE id <= 50;
	DELETE FROM rich WHERE id BETWEEN 200 AND 300;
	END
my $old = $node->background_psql('postgres');
$old->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
my ($old_rows, $old_answers) = map { sql($node, $_) } checksum('rich'), $lookups;
sql($node, "INSERT INTO rich VALUES (250, 1, 3, 'again', '[250,251)', 250)");

my $counters = <<~'END';
	SELECT n_tup_ins, n_tup_upd, n_tup_del, n_mod_since_analyze, analyze_count
	FROM pg_stat_user_tables WHERE relname = 'rich'
	END
my $horizon = "SELECT relfrozenxid FROM pg_class WHERE relname = 'rich'";
wait_until($node, "SELECT n_tup_del > 0 AND n_tup_ins > 5000 FROM ($counters) c");
my ($rows, $answers, $counted, $frozen) =
  map { sql($node, $_) } checksum('rich'), $lookups, $counters, $horizon;
my $described = description('rich');

is(reorder($node, propose_order($node, 'rich', '(plot, late)')),
	'ok', 'a table with every kind of index is reordered');
ok(is_ordered($node, 'rich'), 'by columns that have no index');
is_intact($node, 'rich', $rows, 'after it');
is(description('rich'),   $described, 'its definition is unchanged');
is(sql($node, $lookups),  $answers,   'each index gives the same answers');
is(sql($node, $counters), $counted,   'its counters are unchanged');
is(sql($node, "SELECT pg_stat_get_vacuum_count('rich'::regclass)"),
	2, 'it was vacuumed, since its visibility map had gaps');
cmp_ok(sql($node, $horizon), '>', $frozen, 'its freeze horizon has advanced');
is($old->query_safe(checksum('rich')),
	$old_rows, 'an older snapshot sees the rows as they were');
is($old->query_safe($lookups), $old_answers, 'through each index too');
$old->quit;
is( sql($node, <<~'END'), 't', 'the statistics are of the new order');
	SELECT correlation > 0.99 FROM pg_stats WHERE tablename = 'rich' AND attname = 'plot'
	END
is( sql($node, <<~'END'), '', 'no page with a recent change is marked visible');
	SELECT * FROM pg_check_visible('rich') UNION ALL SELECT * FROM pg_check_frozen('rich');
	SELECT id FROM rich, pg_visibility_map('rich', (ctid::text::point)[0]::int)
	WHERE n = 3 AND all_visible;
	END
for my $values ("(1, 1, 0, '', 'empty', -1)", "(-1, 1, 0, '', '[1,2)', -1)",
	"(-1, 1, 0, '', 'empty', 1)")
{
	my (undef, undef, $error) =
	  $node->psql('postgres', "SET ROLE owner; INSERT INTO rich VALUES $values");
	like($error, qr/violates (unique|exclusion)/, "$values is still refused");
}

# A rewrite that does not commit leaves no trace, not even in place.
create_scattered($node, 'plain');
sql($node, 'DELETE FROM plain WHERE id % 3 = 0');
my $traces = <<~'END';
	SELECT c FROM pg_class c WHERE relname LIKE 'plain%' ORDER BY oid;
	SELECT attname, correlation FROM pg_stats WHERE tablename = 'plain' ORDER BY 1;
	SELECT analyze_count FROM pg_stat_user_tables WHERE relname = 'plain';
	END
my $untouched = sql($node, $traces);
my $id = propose_order($node, 'plain');
$rows = sql($node, checksum('plain'));
my $run = start_reorder($node, $id, 'reorder_approved');
sql($node, "SELECT pg_cancel_backend($run->{worker})");
isnt(finish_psql($run), 'ok', 'a rewrite can be cancelled');
is(sql($node, $traces), $untouched, 'which restores sizes and statistics');
is_intact($node, 'plain', $rows, 'after a cancel');

$run = start_reorder($node, $id, 'reorder_committed');
is( sql($node, <<~'END'), 't|t', 'the new order is all visible from its commit');
	SELECT all_frozen = relpages, relallvisible = relpages
	FROM pg_class, pg_visibility_map_summary(oid) WHERE relname = 'plain'
	END
sql($node, "SELECT pg_cancel_backend($run->{worker})");
finish_reorder($node, $run);
is( sql($node, "SELECT state FROM query_booster.optimizations() WHERE id = $id"),
	'active', 'a cancel after the commit does not lose the ordering');

# The sort may run a function of the owner's, and then has the owner's rights.
create_scattered($node, 'owned');
sql($node, <<~'END');
	ALTER TABLE owned OWNER TO owner, ADD spot point DEFAULT '(0,0)';
	CREATE FUNCTION as_owner(point, point) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
	BEGIN
		IF current_user <> 'owner' THEN RAISE 'run as %', current_user; END IF;
		RETURN 0;
	END $$;
	CREATE OPERATOR CLASS spot_ops DEFAULT FOR TYPE point USING btree
		AS OPERATOR 1 <<, OPERATOR 3 ~=, FUNCTION 1 as_owner;
	END
is(reorder($node, propose_order($node, 'owned', '(spot)')),
	'ok', 'a table is sorted as its owner');

create_scattered($node, 'unlogged', 'UNLOGGED');
create_scattered($node, 'narrowed');
sql($node, 'ALTER TABLE narrowed DROP note');
for my $table (qw(unlogged narrowed))
{
	$rows = sql($node, checksum($table));
	is(reorder($node, propose_order($node, $table, '(plot DESC)')),
		'ok', "$table is reordered");
	is(sql($node, "SELECT plot FROM $table ORDER BY ctid LIMIT 1"),
		999, 'in descending order');
	is_intact($node, $table, $rows, $table);
}
is( sql($node, <<~'END'), '0', 'TOAST that no column needs is dropped');
	SELECT count(*) FROM pg_class WHERE relname LIKE 'pg_toast_' || 'narrowed'::regclass::oid || '%'
	END

create_scattered($node, "part_$_") for 1, 2;
sql($node, <<~'END');
	UPDATE part_2 SET n = 2, id = id + 5000;
	CREATE TABLE parted (LIKE part_1) PARTITION BY LIST (n);
	ALTER TABLE parted ATTACH PARTITION part_1 FOR VALUES IN (0);
	ALTER TABLE parted ATTACH PARTITION part_2 DEFAULT;
	CREATE INDEX ON parted (plot);
	ANALYZE parted;
	END
my %before = map { $_ => description($_) } qw(parted part_1 part_2);
my %rows = map { $_ => sql($node, checksum($_)) } qw(part_1 part_2);
is(reorder($node, propose_order($node, 'parted')),
	'ok', 'a partitioned table is reordered');
is(description($_), $before{$_}, "$_ keeps its definition") for sort keys %before;
for my $table (sort keys %rows)
{
	ok(is_ordered($node, $table), "$table is in order");
	is_intact($node, $table, $rows{$table}, $table);
}

create_scattered($node, 'refused');
$id = propose_order($node, 'refused');
for my $case (
	[ 'ALTER TABLE refused CLUSTER ON refused_pkey',
		'ALTER TABLE refused SET WITHOUT CLUSTER', qr/with CLUSTER/ ],
	[ 'CREATE UNIQUE INDEX CONCURRENTLY broken ON refused (plot)',
		'DROP INDEX broken', qr/invalid index/ ],
	[ 'ALTER TABLE refused SET (user_catalog_table = on)',
		'ALTER TABLE refused RESET (user_catalog_table)', qr/as a catalog/ ],
	[ 'CREATE EXTENSION bloom; CREATE INDEX ON refused USING bloom (plot)',
		'DROP EXTENSION bloom CASCADE', qr/not built in/ ])
{
	my ($cause, $cure, $reason) = @$case;

	$node->psql('postgres', $cause);
	like(reorder($node, $id), $reason, "refused after $cause");
	sql($node, $cure);
}
ok(!is_ordered($node, 'refused'), 'a refused table is left alone');

$node->stop('immediate');
$node->start;
is( sql($node, <<~'END'), '1', 'an unlogged table is still reset by a crash');
	INSERT INTO unlogged VALUES (1, 1, 1, 'x');
	SELECT count(*) FROM unlogged;
	END

done_testing();
