# Rails, Django and Alembic migrate a tuned database as they do an untuned one.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;

# Debian's packages are for its own interpreter, whatever comes first in PATH.
my $python = -x '/usr/bin/python3' ? '/usr/bin/python3' : 'python3';
my %tools = (
	rails => {
		probe => [ 'ruby', '-e', 'require "active_record"; require "pg"' ],
		migrate => [ 'ruby', 'test/schema_tools/rails.rb', 'migrate' ],
		does => qr/^add_unless_exists: :added$/m
	},
	alembic => {
		probe => [ $python, '-c', 'import alembic, psycopg2' ],
		migrate => [ $python, 'test/schema_tools/with_alembic.py' ],
		does => qr/^added\ndropped: index_issues_on_project_id$/m
	},
	django => {
		probe => [ $python, '-c', 'import django, psycopg2' ],
		migrate => [ $python, 'test/schema_tools/with_django.py' ],
		does => qr/DROP INDEX IF EXISTS "index_issues_on_project_id"/
	});

my $node = start_node('main', extension => 0);

local $ENV{PGHOST} = $node->host;
local $ENV{PGPORT} = $node->port;
local $ENV{PGUSER} = $node->safe_psql('postgres', 'SELECT current_user');

sub is_installed
{
	my ($tool) = @_;
	return eval { IPC::Run::run($tools{$tool}{probe}, '>&', \my $ignored) };
}

sub output_of
{
	my (@command) = @_;
	my $output;

	ok(IPC::Run::run(\@command, '>&', \$output), "@command[ 1 .. $#command ]")
	  or diag $output;
	return $output;
}

sub indexes_in
{
	my ($database, $match) = @_;

	return $node->safe_psql(
		$database,
		"SELECT indexdef FROM pg_indexes
		 WHERE tablename IN ('issues', 'tickets') AND indexname $match '^qb_' ORDER BY 1");
}

$node->safe_psql('postgres', 'CREATE DATABASE untuned');
$node->safe_psql('untuned', <<~'SQL');
	CREATE TABLE issues (id int PRIMARY KEY, project_id int, author_id int,
						 title text, email text, code text);
	INSERT INTO issues SELECT n, n % 3, n % 9973, md5(n::text), 'User' || n, n
		FROM generate_series(1, 40000) n;
	CREATE INDEX index_issues_on_project_id ON issues (project_id);
	VACUUM ANALYZE issues;
	SQL
$node->safe_psql('postgres', 'CREATE DATABASE tuned TEMPLATE untuned');
$node->safe_psql('tuned', 'CREATE EXTENSION query_booster');
repeat(
	$node, 8,
	sub {
		"SELECT * FROM issues WHERE author_id = $_[0];
		 SELECT * FROM issues WHERE project_id = $_[0] % 3 ORDER BY title LIMIT 5;
		 SELECT * FROM issues WHERE lower(email) = 'user$_[0]';
		 SELECT * FROM issues WHERE code = '$_[0]'"
	},
	dbname => 'tuned');
run_cycle($node, dbname => 'tuned');

my $built = $node->safe_psql('tuned',
	"SELECT ddl FROM query_booster.optimizations() WHERE state = 'active'");
like($built, qr/\Q$_\E/, "we have an index on $_")
  for '(author_id)', '(project_id, title)', '(project_id) WHERE', 'lower(email)', '(code)';

for my $tool (sort keys %tools)
{
	subtest $tool => sub {
		my (%said, %indexes);

		plan skip_all => "$tool is not installed" unless is_installed($tool);
		for my $layout (qw(untuned tuned))
		{
			my $database = "${tool}_$layout";

			$node->safe_psql('postgres', "CREATE DATABASE $database TEMPLATE $layout");
			$said{$layout} = output_of(@{ $tools{$tool}{migrate} }, $database);
			$indexes{$layout} = indexes_in($database, '!~');
		}
		like($said{untuned}, $tools{$tool}{does}, 'the migration has work to do');
		is($said{tuned}, $said{untuned}, 'each step has the same outcome');
		is($indexes{tuned}, $indexes{untuned}, 'and the user has the same indexes');
	};
}

subtest 'schema.rb' => sub {
	plan skip_all => 'rails is not installed' unless is_installed('rails');

	# These have clauses that the dumper does not know.
	$node->safe_psql('tuned', <<~'SQL');
		CREATE INDEX qb_covering ON issues (((ROW(id)).f1) DESC) INCLUDE (author_id);
		CREATE INDEX qb_ranges ON issues USING brin (((ROW(id)).f1) int4_minmax_multi_ops)
			WITH (pages_per_range = 16, autosummarize = on);
		SQL
	$node->safe_psql('postgres', 'CREATE DATABASE loaded');
	output_of('ruby', 'test/schema_tools/rails.rb', 'copy', 'tuned', 'loaded');
	is(indexes_in('loaded', '~'), indexes_in('tuned', '~'), 'loads, with our indexes as they were');
};

done_testing();
