# Migrations work as if our objects were not there.  The objects are made by
# hand here, so that each case has exactly those that would be in its way.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;

my $node = start_node('main', conf => 'allow_in_place_tablespaces = on');
my $long = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 200) n)";

sub sql { my ($sql) = @_; return $node->safe_psql('postgres', $sql) }

sub error_of
{
	my ($sql) = @_;
	return ($node->psql('postgres', $sql))[2] =~ s/^.*NOTICE.*$//mgr;
}

sub succeeds
{
	my ($sql, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return unlike(error_of($sql), qr/ERROR|FATAL/, $name);
}

my $last_id = 0;

sub mark
{
	my ($object, $state, $kind, $rest) = @_;
	$rest //= 'id=' . ++$last_id;
	return sql("COMMENT ON $object IS 'query_booster v1 $state $kind $rest'");
}

sub our_index
{
	my ($name, $definition, $state) = @_;
	sql("CREATE INDEX $name ON $definition");
	return mark("INDEX $name", $state // 'active', 'btree');
}

sub our_statistics
{
	my ($name, $definition) = @_;
	sql("CREATE STATISTICS $name $definition");
	return mark("STATISTICS $name", 'active', 'statistics');
}

sub indexes_of
{
	my ($table) = @_;
	return sql(
		"SELECT string_agg(indexrelid::regclass::text, ' ' ORDER BY indexrelid)
		 FROM pg_index WHERE indrelid = '$table'::regclass");
}

sub comment_on
{
	my ($index) = @_;
	return sql("SELECT obj_description('$index'::regclass)");
}

subtest 'a change of type' => sub {
	sql('CREATE TABLE t (a int, b varchar(10), c int); CREATE INDEX own ON t (c)');
	our_index('qb_a', 't (a)');
	our_index('qb_b', 't (b)');
	our_index('qb_c', 't (c)');
	our_statistics('qb_s', 'ON (lower(b)) FROM t');

	sql('BEGIN; ALTER TABLE t ALTER b TYPE text; ROLLBACK');
	is(indexes_of('t'), 'own qb_a qb_b qb_c', 'a rollback restores ours');

	succeeds('ALTER TABLE t ALTER a TYPE json USING to_json(a)',
		'to a type without a btree');
	succeeds("ALTER TABLE t ALTER b TYPE text; INSERT INTO t (b) VALUES ($long)",
		'to a wider type, which then takes a long value');
	succeeds('ALTER TABLE t ALTER b TYPE int USING 1',
		'to a type that our statistics cannot be computed on');
	is(indexes_of('t'), 'own qb_c', 'indexes on other columns stay');
	sql('DROP TABLE t');
};

subtest 'a change of type that reaches other tables' => sub {
	sql('CREATE TABLE p (k int, a int) PARTITION BY LIST (k);
		 CREATE TABLE p1 PARTITION OF p DEFAULT;
		 CREATE TABLE base (a int);
		 CREATE TABLE child (z int, a int) INHERITS (base);
		 CREATE TYPE pair AS (a int, b int);
		 CREATE TABLE typed OF pair');
	our_index("qb_$_", "$_ (a)") for qw(p1 child typed);

	succeeds('ALTER TABLE p ALTER a TYPE point USING NULL', 'partitions');
	succeeds('ALTER TABLE base ALTER a TYPE point USING NULL', 'children');
	succeeds(
		"ALTER TYPE pair ALTER ATTRIBUTE a TYPE text CASCADE;
		 INSERT INTO typed VALUES ($long)", 'typed tables');
	sql('DROP TABLE p, child, base, typed');
};

subtest 'without the right' => sub {
	sql('CREATE TABLE t (a int, b text); CREATE ROLE stranger;
		 CREATE COLLATION plain FROM "C"');
	our_index('qb_a', 't (a)');
	our_index('qb_b', 't USING hash (b COLLATE plain)');

	# The refusal must come at once, not after a wait for the table.
	my $reader = $node->background_psql('postgres');
	$reader->query_safe('BEGIN; SELECT FROM t');
	like(error_of("SET ROLE stranger; SET lock_timeout = '5s'; $_"),
		qr/must be owner|permission denied/, $_)
	  for 'ALTER TABLE t ALTER a TYPE text', 'DROP COLLATION plain',
	  'DROP OWNED BY SESSION_USER';
	$reader->quit;
	is(indexes_of('t'), 'qb_a qb_b', 'ours are untouched');

	succeeds('DROP COLLATION plain', 'the owner can drop the collation');
	sql('DROP TABLE t');
};

subtest 'columns, truncation and renames' => sub {
	sql('CREATE TABLE t (a int, b text, c int);
		 CREATE INDEX qb_short ON t (a, b, c) WHERE COALESCE(octet_length(b), 0) <= 256;
		 CREATE INDEX qb_long ON t (a) WHERE NOT COALESCE(octet_length(b), 0) <= 256');
	mark('INDEX qb_short', 'active', 'btree', 'id=900');
	mark('INDEX qb_long',  'active', 'btree', 'id=900 overflow');

	sql('TRUNCATE t; ALTER TABLE t RENAME a TO z; ALTER TABLE t RENAME TO u');
	is(indexes_of('u'), 'qb_short qb_long', 'ours survive those');
	sql('ALTER TABLE u DROP c');
	is(indexes_of('u'), '', 'a dropped column takes both indexes of a pair');
	sql('DROP TABLE u');
};

subtest 'a partitioned index' => sub {
	sql('CREATE TABLE p (k int, a int, b int) PARTITION BY LIST (k);
		 CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1);
		 CREATE TABLE p2 PARTITION OF p FOR VALUES IN (2)');
	our_index('qb_hidden',     'p1 (a)', 'trial');
	our_index('qb_half_built', 'p2 (a)', 'trial');
	our_index('qb_other',      'p1 (b)');
	sql("UPDATE pg_index SET indisvalid = false
		 WHERE indexrelid = 'qb_half_built'::regclass");

	# The user's build lets readers in, and so must we.
	my $reader = $node->background_psql('postgres');
	$reader->query_safe('BEGIN; SELECT FROM p');
	succeeds("SET lock_timeout = '5s'; CREATE INDEX whole ON p (a)",
		'is built beside a reader');
	$reader->quit;

	is( sql("SELECT string_agg(relid::text, ' ' ORDER BY relid::text)
			 FROM pg_partition_tree('whole') JOIN pg_index ON indexrelid = relid
			 WHERE indisvalid"),
		'p1_a_idx p2_a_idx whole',
		'is valid, having adopted only a valid index');
	is(indexes_of('p1'), 'p1_a_idx qb_other', 'which has the name that a new one would have');
	is(comment_on('p1_a_idx'), '', 'and is no longer ours');
	like(comment_on('qb_other'), qr/active/, 'unlike the others');

	sql('CREATE TABLE p3 (LIKE p)');
	our_index('qb_adopted', 'p3 (a)', 'trial');
	our_index('qb_unmatched', 'p3 (b)');
	sql('ALTER TABLE p ATTACH PARTITION p3 FOR VALUES IN (3)');
	is(indexes_of('p3'), 'p3_a_idx', 'attaching keeps what was adopted');
	is(comment_on('p3_a_idx'), '', 'and gives it up');

	sql('ALTER TABLE p DETACH PARTITION p1 CONCURRENTLY');
	is(indexes_of('p1'), 'p1_a_idx qb_other', 'detaching keeps all');
	sql('DROP TABLE p, p1');
};

subtest 'a partitioned index over wrapped keys' => sub {
	sql('CREATE TABLE p (a int, b varchar(9)) PARTITION BY LIST (a);
		 CREATE TABLE p1 PARTITION OF p DEFAULT');
	our_index('qb_column', 'p1 (((ROW(a)).f1))');
	our_index('qb_expression', 'p1 ((CASE WHEN true THEN lower(b) ELSE lower(b) END))');
	sql('CREATE INDEX ON p (a); CREATE INDEX ON p (lower(b))');
	is(join(' ', sort split ' ', indexes_of('p1')),
		'p1_a_idx p1_lower_idx qb_column', 'has the parts that it would have had');
	sql('DROP TABLE p');
};

subtest 'an interrupted REINDEX CONCURRENTLY' => sub {
	my $writer = $node->background_psql('postgres');

	sql('CREATE TABLE t (a int, b text); CREATE INDEX own ON t (a)');
	our_index('qb_a', 't (((ROW(a)).f1))');
	our_index('qb_b', 't (((ROW(b)).f1)) WHERE COALESCE(octet_length(b), 0) <= 256');
	$writer->query_safe('BEGIN; INSERT INTO t VALUES (1, 1)');
	error_of("SET lock_timeout = '500ms'; REINDEX TABLE CONCURRENTLY t");
	$writer->quit;
	is(indexes_of('t'), 'own qb_a qb_b own_ccnew qb_a_ccnew qb_b_ccnew', 'leaves copies');

	succeeds('BEGIN; ALTER TABLE t ALTER b TYPE int USING b::int; ROLLBACK',
		'that of ours fails no migration');
	run_cycle($node);
	unlike(indexes_of('t'), qr/qb_\w+_ccnew/, 'and is swept');
	like(indexes_of('t'), qr/qb_b own_ccnew/, "unlike the original, and the user's");
	sql('DROP TABLE t');
};

subtest 'clustering' => sub {
	sql('CREATE TABLE t (a int, b int)');
	our_index("qb_$_", "t ($_)") for qw(a b);
	sql('CLUSTER t USING qb_a');
	is(comment_on('qb_a'), '', 'CLUSTER USING takes the index over');
	sql('ALTER TABLE t CLUSTER ON qb_b');
	is(comment_on('qb_b'), '', 'and so does CLUSTER ON');
	sql('DROP TABLE t');
};

subtest 'row-level security' => sub {
	sql('CREATE TABLE p (a int, b text) PARTITION BY LIST (a);
		 CREATE TABLE p1 PARTITION OF p DEFAULT');
	our_index('qb_telling', "p1 (a) WHERE b = 'secret'");
	our_index('qb_guarded', 'p1 (b) WHERE COALESCE(octet_length(b), 0) <= 256');
	sql('ALTER TABLE p ENABLE ROW LEVEL SECURITY');
	is(indexes_of('p1'), 'qb_guarded', 'no predicate shows a value');
	sql('DROP TABLE p');
};

subtest 'owners, schemas and tablespaces' => sub {
	sql("CREATE ROLE old; CREATE ROLE new; GRANT new TO old;
		 GRANT CREATE ON SCHEMA public TO new; CREATE SCHEMA first;
		 CREATE TABLESPACE side LOCATION '';
		 CREATE TABLE first.t (a int, b int) TABLESPACE side;
		 ALTER TABLE first.t OWNER TO old");
	our_statistics('first.qb_s', 'ON a, b FROM first.t');
	sql('ALTER STATISTICS first.qb_s OWNER TO old;
		 ALTER TABLE first.t SET SCHEMA public');
	our_index('qb_a', 't (a) TABLESPACE side');

	succeeds('SET ROLE old; ALTER TABLE t OWNER TO new; RESET ROLE; DROP ROLE old',
		'the former owner can be dropped');
	is(sql('SELECT stxowner::regrole FROM pg_statistic_ext'),
		'new', 'our statistics went with the table');
	succeeds('DROP SCHEMA first', 'the former schema can be dropped');
	succeeds('ALTER TABLE t SET TABLESPACE pg_default; DROP TABLESPACE side',
		'the former tablespace can be dropped');

	sql("CREATE TABLESPACE side LOCATION ''; ALTER TABLE t SET TABLESPACE side");
	our_index('qb_a', 't (a) TABLESPACE side');
	succeeds(
		'ALTER TABLE ALL IN TABLESPACE side SET TABLESPACE pg_default;
		 DROP TABLESPACE side', 'also after moving all its tables');
	sql('DROP TABLE t');
};

subtest 'objects that only ours depend on' => sub {
	sql('CREATE TABLE t (a text); CREATE EXTENSION pg_trgm;
		 CREATE INDEX own ON t USING gin (a gin_trgm_ops)');
	our_index('qb_trigram', 't USING gin (a gin_trgm_ops)');

	like(error_of('DROP EXTENSION pg_trgm'), qr/index own depends/,
		'the user\'s index still blocks a drop');
	is(indexes_of('t'), 'own qb_trigram', 'and then ours stays');
	succeeds('DROP INDEX own; DROP EXTENSION pg_trgm', 'ours alone does not');

	sql('CREATE ROLE maker; CREATE COLLATION theirs FROM "C";
		 ALTER COLLATION theirs OWNER TO maker');
	our_index('qb_collated', 't USING hash (a COLLATE theirs)');
	succeeds('DROP OWNED BY maker', 'nor does it block DROP OWNED');
	sql('DROP TABLE t');
};

subtest 'taking an index over' => sub {
	sql('CREATE TABLE t AS SELECT a FROM generate_series(1, 10000) a; ANALYZE t');
	my $session = $node->background_psql('postgres');
	$session->query_safe('PREPARE q AS SELECT * FROM t WHERE a = 1');

	for my $change ("COMMENT ON INDEX qb_a IS 'mine'",
		'ALTER INDEX qb_a RENAME TO mine')
	{
		our_index('qb_a', 't (a)', 'trial');
		like($session->query_safe('EXPLAIN EXECUTE q'), qr/Seq Scan/, 'hidden');
		sql($change);
		like($session->query_safe('EXPLAIN EXECUTE q'),
			qr/Index/, "a cached plan uses it after $change");
		sql('DROP INDEX IF EXISTS qb_a, mine');
	}
	$session->quit;
	sql('DROP TABLE t');
};

subtest 'dropping the extension' => sub {
	sql('CREATE TABLE t (a int, b varchar(5))');
	our_index('qb_trial', 't (a)', 'trial');
	our_index('qb_active', 't (b)');

	like(($node->psql('postgres', 'DROP EXTENSION query_booster'))[2],
		qr/1 object built by query_booster remains/, 'says what stays');
	is(indexes_of('t'), 'qb_active', 'nothing hidden stays');
	succeeds("ALTER TABLE t ALTER b TYPE text; INSERT INTO t VALUES (1, $long)",
		'what stays is still guarded');
};

done_testing();
