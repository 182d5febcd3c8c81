# Each role reads only its own statements and tables, and changes nothing.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use QueryBooster       qw(:all);
use QueryBoosterOrders qw(:all);
use Test::More;

my $node = start_node('main');

$node->safe_psql(
	'postgres', q{
	CREATE ROLE table_owner; CREATE ROLE reader; CREATE ROLE stranger;
	CREATE ROLE monitor IN ROLE pg_read_all_stats});
create_orders($node, 'confidential');
$node->safe_psql('postgres',
	'ALTER TABLE confidential OWNER TO table_owner; GRANT SELECT ON confidential TO reader'
);
repeat(
	$node, 8,
	sub {
		"SET ROLE reader; SELECT id AS readers_alias, note FROM confidential
		 WHERE customer = $_[0] AND note <> 'secret-constant'";
	});
run_cycle($node);
my $id = $node->safe_psql('postgres',
	"SELECT id FROM query_booster.optimizations() WHERE state = 'active'");
ok($id, 'an index was built for the reader');

# All that a role gets, errors included, from every function that it can call
# without arguments.
sub readable_by
{
	my ($role) = @_;
	my (undef, $output, $errors) = $node->psql(
		'postgres', qq{
		SET ROLE $role;
		SELECT format('SELECT * FROM %s()', oid::regproc) FROM pg_proc
		WHERE pronamespace = 'query_booster'::regnamespace AND prokind = 'f'
			AND pronargs = pronargdefaults \\gexec
		SELECT query_booster.report('html');},
		on_error_stop => 0);

	return $output . $errors;
}

my %seen = map { $_ => readable_by($_) } qw(table_owner reader stranger monitor);
like($seen{monitor}, qr/CREATE INDEX.*confidential/, 'a monitor sees changes');
like($seen{monitor}, qr/readers_alias/, 'and statements');
like($seen{monitor}, qr/Plan before/, 'and plans');

like($seen{table_owner}, qr/CREATE INDEX.*confidential/,
	'an owner sees the changes to its table');
unlike($seen{table_owner}, qr/readers_alias|secret-constant|Seq Scan/,
	'but not the statements of others, or their plans');

like($seen{reader}, qr/readers_alias/, 'a role sees its own statements');
unlike($seen{reader}, qr/CREATE INDEX/, 'but no changes to others\' tables');

like($seen{stranger}, qr/No slow statement/, 'a stranger gets a report');
unlike($seen{stranger}, qr/confidential|readers_alias|secret-constant/,
	'with nothing of anyone else in it or in any other function');

for my $call ('run()', 'remove_all()', 'reset()',
	map { "$_($id)" } qw(apply revert ban unban keep))
{
	my (undef, undef, $error) =
	  $node->psql('postgres', "SET ROLE table_owner; CALL query_booster.$call");
	like($error, qr/permission denied/, "$call needs a grant");
}

$node->safe_psql('postgres', "CALL query_booster.ban($id)");
my $comments = $node->safe_psql('postgres',
	"SET ROLE stranger; SELECT description FROM pg_description WHERE description LIKE 'query_booster v%'"
);
like($comments, qr/banned \w+ id=$id/, 'everyone can read the ledger');
unlike($comments, qr/confidential|readers_alias|secret-constant/,
	'which names no table, statement or constant');

done_testing();
