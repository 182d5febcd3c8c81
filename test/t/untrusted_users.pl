# What an ordinary role writes gains no rights, and shows it nothing hidden.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use QueryBooster       qw(:all);
use QueryBoosterOrders qw(:all);
use Test::More;

my $node = start_node('main', conf => 'query_booster.sample_rate = 1');

sub sql { return $node->safe_psql('postgres', shift); }

sub error_of { return ($node->psql('postgres', shift))[2]; }

sql('CREATE ROLE app; CREATE ROLE stranger; GRANT ALL ON SCHEMA public TO app');

# The server evaluates a call with constant arguments whenever it loads the
# definition of an index.  This one says who did.
sql(q{SET ROLE app;
	CREATE FUNCTION witness() RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
	BEGIN RAISE LOG 'witness run by %', current_user; RETURN 0; END $$});

sub witnessed_by_others
{
	my ($offset) = @_;

	return grep { $_ ne 'app' }
	  slurp_file($node->logfile, $offset) =~ /LOG:  witness run by (\S+)/g;
}

subtest 'the advisor reads the index of a pruned partition' => sub {
	sql('SET ROLE app;
		 CREATE TABLE parts (id int, customer int) PARTITION BY RANGE (id);
		 CREATE TABLE small PARTITION OF parts FOR VALUES FROM (0) TO (30000);
		 CREATE TABLE large PARTITION OF parts DEFAULT;
		 INSERT INTO parts SELECT n, n * 7919 % 9973 FROM generate_series(1, 70000) n;
		 CREATE INDEX qb_forged ON large (id) WHERE id > witness();
		 ANALYZE parts');
	sql(q{SET ROLE app;
		  COMMENT ON INDEX qb_forged IS 'query_booster v1 active partial id=7'});

	my $offset = -s $node->logfile;
	repeat($node, 8,
		sub { "SET ROLE app; SELECT * FROM small WHERE customer = $_[0]" });
	like(
		sql(q{SELECT ddl FROM query_booster.advise(
				'SELECT * FROM small WHERE customer = 1')}),
		qr/\(customer\)/, 'it gives advice');
	run_cycle($node);
	is_deeply([ witnessed_by_others($offset) ], [], 'and lends no rights');
	sql('DROP TABLE parts');
};

subtest 'findings read a partition key' => sub {
	sql('SET ROLE app;
		 CREATE TABLE keyed (id int, customer int)
		 PARTITION BY HASH (id, (customer + witness()));
		 CREATE TABLE keyed_0 PARTITION OF keyed FOR VALUES WITH (MODULUS 1, REMAINDER 0);
		 INSERT INTO keyed SELECT n, n FROM generate_series(1, 50000) n;
		 ANALYZE keyed');

	my $offset = -s $node->logfile;
	repeat($node, 8,
		sub { "SET ROLE app; SELECT count(*) FROM keyed_0 WHERE id % 7 = $_[0]" });
	run_cycle($node);
	sql('SELECT FROM query_booster.findings()');
	is_deeply([ witnessed_by_others($offset) ], [], 'and lend no rights');
	sql('DROP TABLE keyed');
};

create_orders($node);
sql('ALTER TABLE orders OWNER TO app');
my $id = tune_column($node, 'customer');

subtest 'the worker compares its index with a user\'s' => sub {
	sql('SET ROLE app;
		 CREATE INDEX theirs ON orders (customer) WHERE id > witness()');

	my $offset = -s $node->logfile;
	run_cycle($node);
	is_deeply([ witnessed_by_others($offset) ], [], 'it lends no rights');
	is(state_of($node, $id), 'active', 'and keeps its own');
	sql('DROP INDEX theirs');
};

sql('SET ROLE stranger;
	 ALTER TABLE IF EXISTS missing ATTACH PARTITION orders DEFAULT');
is(state_of($node, $id), 'active', 'a skipped ATTACH drops nothing');

subtest 'values that a role\'s statement handles but may not see' => sub {
	sql(q{CREATE TABLE accounts AS SELECT 1 AS id, 'hidden-pin' AS pin;
		  CREATE TABLE audit (entry text);
		  CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$
		  BEGIN
			INSERT INTO audit VALUES (OLD.pin);
			EXECUTE format('INSERT INTO audit SELECT %L', OLD.pin);
			RETURN NEW;
		  END $$;
		  CREATE TRIGGER audit BEFORE UPDATE ON accounts
		  FOR EACH ROW EXECUTE FUNCTION audit();
		  GRANT UPDATE (id) ON accounts TO stranger;
		  GRANT INSERT ON audit TO stranger});
	sql('SET ROLE stranger; UPDATE accounts SET id = 2');

	my $export = 'SELECT query_booster.export_workload()';
	my $own = sql("SET ROLE stranger; $export");
	unlike(sql($export), qr/hidden-pin/, 'are not recorded, since no replay needs them');
	like($own, qr/INSERT INTO audit/, 'its export has the statements');
	unlike($own, qr/hidden-pin/, 'without them');
};

subtest 'expressions, which everyone can read in the catalog' => sub {
	sql(q{CREATE TABLE people AS
		  SELECT n AS id, n * 7919 % 9973 AS boss, md5(n::text)::varchar(40) AS email,
			jsonb_build_object('plan', n * 7907 % 9967) AS data
		  FROM generate_series(1, 30000) n; ANALYZE people});
	my $advice = sub {
		return sql("SELECT ddl FROM query_booster.advise(\$\$
					SELECT * FROM people $_[0]\$\$)");
	};

	unlike($advice->($_), qr/secret|4711/, "no value from $_")
	  for "WHERE COALESCE(email, 'secret') = 'a'",
	  'WHERE COALESCE(boss, 4711) = 1', "WHERE btrim(email, 'secret') = 'a'",
	  "ORDER BY email = 'secret' LIMIT 1",
	  qq{WHERE '{"a": "secret"}'::jsonb ->> email = 'a'};
	like($advice->("WHERE $_->[0]"), $_->[1], "but $_->[0] is indexed")
	  for [ 'COALESCE(boss, 0) = 1', qr/COALESCE/ ],
	  [ "left(email, 8) = 'a'", qr/left/ ],
	  [ "data ->> 'plan' = '1'", qr/'plan'/ ];
};

subtest 'advise() samples only what its caller may read' => sub {
	my $advise = sub {
		"SET ROLE stranger; SELECT count(*) > 0 FROM query_booster.advise(
		 'SELECT * FROM $_[0] WHERE boss = 1')";
	};

	sql('CREATE VIEW few AS SELECT * FROM people WHERE id % 2 = 0;
		 GRANT SELECT ON few TO stranger');
	like(error_of($advise->('few')), qr/may not read all/, 'not under a view');
	sql('GRANT SELECT ON people TO stranger');
	is(sql($advise->('few')), 't', 'unless it may read the table');
	sql('ALTER TABLE people ENABLE ROW LEVEL SECURITY;
		 CREATE POLICY even ON people USING (id % 2 = 0)');
	like(error_of($advise->('people')),
		qr/may not read all/, 'nor past row-level security');
};

done_testing();
