# Users' indexes and statistics that a rewrite could not reproduce, or would spoil.
use strict;
use warnings FATAL => 'all';

use QueryBooster qw(:all);
use Reorder      qw(:all);
use Test::More;

my $node = start_node('main', conf => 'query_booster.mode = recommend');
sql($node, <<~'END');
	CREATE EXTENSION amcheck;
	CREATE EXTENSION citext;
	CREATE EXTENSION pg_trgm;
	CREATE FUNCTION is_open(citext) RETURNS bool IMMUTABLE LANGUAGE plpgsql
		AS $$ BEGIN RETURN $1 = 'open'; END $$;
	CREATE FUNCTION as_date(text) RETURNS date IMMUTABLE LANGUAGE sql AS 'SELECT $1::date';
	CREATE FUNCTION read_date(cstring) RETURNS date IMMUTABLE LANGUAGE internal AS 'date_in';
	CREATE FUNCTION same_day(text, text) RETURNS bool IMMUTABLE LANGUAGE sql
		AS 'SELECT $1::date = $2::date';
	CREATE FUNCTION compare_days(text, text) RETURNS int IMMUTABLE LANGUAGE sql
		AS 'SELECT date_cmp($1::date, $2::date)';
	CREATE OPERATOR === (LEFTARG = text, RIGHTARG = text, FUNCTION = same_day);
	CREATE OPERATOR CLASS day_ops FOR TYPE text USING btree
		AS OPERATOR 3 ===, FUNCTION 1 compare_days;
	CREATE DOMAIN day_text AS text CHECK (as_date(VALUE) IS NOT NULL);
	CREATE TYPE days AS RANGE (SUBTYPE = text, SUBTYPE_OPCLASS = day_ops);
	CREATE TYPE stay AS (days days);
	CREATE TYPE mood AS ENUM ('calm');
	CREATE FUNCTION mood_of(int) RETURNS mood IMMUTABLE LANGUAGE sql AS $$ SELECT 'calm'::public.mood $$;
	CREATE CAST (int AS mood) WITH FUNCTION mood_of;

	CREATE TABLE tickets AS
	SELECT g AS id, g * 7919 % 1000 AS plot, '01/' || 1 + g % 12 || '/2026' AS day,
		   (CASE WHEN g % 50 = 0 THEN 'Open' ELSE 'closed' END)::citext AS status,
		   '01/01/2026'::day_text AS checked, 'calm'::mood AS mood, g / 7.0::float8 AS share,
		   '\x01'::bytea AS bytes, NULL::days AS days, NULL::stay[] AS stays
	FROM generate_series(1, 3000) g;
	VACUUM ANALYZE tickets;
	END
my $id = propose_order($node, 'tickets');
my $file = "SELECT pg_relation_filenode('tickets')";
my $old_file = sql($node, $file);

# What becomes of the ordering while an object named "theirs" exists.
sub outcome_with
{
	my ($create) = @_;
	my ($kind) = $create =~ /(INDEX|STATISTICS)/;

	sql($node, $create);
	reorder($node, $id);
	return sql($node, <<~"END");
		DROP $kind theirs;
		SELECT state, reason FROM query_booster.optimizations() WHERE id = $id;
		END
}

my $calls = qr/^recommended\|.*"theirs" calls a function/;
for my $index (
	'(id) WHERE is_open(status)',
	'(as_date(day))',
	'((1 + extract(year FROM as_date(day))))',
	'(id) WHERE read_date(textout(day)) IS NOT NULL',
	"(id) WHERE day === '01/02/2026'",
	"(id) WHERE day === ANY ('{01/02/2026}')",
	'(day day_ops)',
	'((day::day_text))',
	'((plot::mood))',
	'(days)',
	'USING gist (days)',
	'(stays)',
	'((share::text))',
	'((bytes::text))')
{
	like(outcome_with("CREATE INDEX theirs ON tickets $index"), $calls, "declined for $index");
}
like(outcome_with('CREATE STATISTICS theirs ON (as_date(day)) FROM tickets'),
	$calls, 'and for statistics on a function');

for my $keys ('(id)', '(id int4_bloom_ops)', '(plot, id)', '((id / 10))')
{
	like(
		outcome_with("CREATE INDEX theirs ON tickets USING brin $keys"),
		qr/^recommended\|.*"theirs" may depend on the present order/,
		"declined for BRIN on $keys");
}

# The statements that scan these are not recorded.
for my $key ('id', '(id + 1)')
{
	like(
		outcome_with(<<~"END"),
			CREATE INDEX theirs ON tickets ($key);
			ANALYZE tickets;
			SELECT max(day) FROM tickets WHERE $key BETWEEN 100 AND 200;
			SELECT pg_stat_force_next_flush();
			END
		qr/^recommended\|.*"theirs" may depend on the present order/,
		"declined for a btree on $key that is read by ranges");
}
is(sql($node, $file), $old_file, 'the table was left alone');

# None of these depends on the session or on the order.
sql($node, <<~'END');
	CREATE INDEX ON tickets (lower(day), (plot::text)) WHERE status = 'open';
	CREATE UNIQUE INDEX ON tickets (id, status, checked, mood);
	CREATE INDEX ON tickets USING gin (day gin_trgm_ops);
	CREATE INDEX ON tickets USING brin (plot);
	CREATE INDEX ON tickets (share);
	SELECT day FROM tickets WHERE share = 1;
	SELECT pg_stat_force_next_flush();
	CREATE STATISTICS plain ON (plot / 10), mood FROM tickets;
	END
my $open = "SET enable_seqscan = off; SELECT count(*) FROM tickets WHERE status = 'open';";
my $rows = sql($node, checksum('tickets'));
is(reorder($node, $id), 'ok', "built-in functions and extensions' operators are no obstacle");
is(sql($node, $open), 60, 'and give the same answers');
is_intact($node, 'tickets', $rows, 'in the new order');

done_testing();
