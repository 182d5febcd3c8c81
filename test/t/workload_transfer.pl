# Moving a workload between servers, and reading the saved samples.
use strict;
use warnings FATAL => 'all';

use File::Copy qw(copy);
use JSON::PP;
use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Storable qw(dclone);
use Test::More;
use Workload qw(:all);

my $source = start_node('source');
my $target = start_node('target', extension => 0, conf => "query_booster.max_statements = 128\nfsync = off");

sub run { return $target->safe_psql('postgres', shift); }

sub refusal
{
	my ($argument, $prefix) = @_;
	my (undef, undef, $error) = $target->psql('postgres',
		($prefix // '') . "SELECT query_booster.import_workload($argument)");

	return $error;
}

sub listed
{
	return run(
		"SELECT table_name, filter_columns, calls FROM query_booster.patterns() WHERE query ~ '$_[0]'");
}

# The sample file is of a server whose first object was this table.
run('CREATE TABLE t (a int, b text); CREATE EXTENSION query_booster');
$target->stop;
mkdir $target->data_dir . '/query_booster';
copy('test/samples/workload_v1', $target->data_dir . '/query_booster/workload') or die "copy: $!";
$target->start;

my $sample = decode_json(slurp_file('test/samples/export_v1.json'));
my $me = run('SELECT current_user');
$_->{role} = $me for @{ $sample->{statements} };

# A replay does not need this value.
my $given = dclone($sample);
$_->{text} =~ s/b = 'x'/b = NULL/ for @{ $sample->{statements}[1]{exemplars} };

sub without_origin
{
	my @statements = @{ dclone(shift) };

	delete $_->{origin} for @statements;
	return \@statements;
}

is_deeply(without_origin(export_document($target)->{statements}),
	without_origin($sample->{statements}), 'the sample workload file loads');
is(import_document($target, export_document($target)), '0|2|{}', "a database's own export adds nothing");

$source->safe_psql('postgres', <<'SQL');
CREATE ROLE app; CREATE ROLE only_here;
CREATE SCHEMA "My App"; GRANT USAGE ON SCHEMA "My App" TO PUBLIC;
CREATE TYPE mood AS ENUM ('up', 'down');
CREATE TABLE "My App".orders AS SELECT i AS id, 'up'::mood AS "Mood" FROM generate_series(1, 20000) i;
CREATE TABLE only_here (a int);
GRANT SELECT ON "My App".orders TO PUBLIC;
ANALYZE;
SELECT * FROM only_here;
SET ROLE app;
PREPARE p (int, mood) AS SELECT 1 by_app FROM "My App".orders WHERE id = $1 AND "Mood" = $2;
EXECUTE p (1, 'up'); EXECUTE p (2, 'up'); EXECUTE p (3, 'up');
SET ROLE only_here;
SELECT 1 by_stranger FROM "My App".orders WHERE id = 5;
SQL
run(<<'SQL');
CREATE TYPE mood AS ENUM ('up', 'down');
CREATE ROLE importer; CREATE ROLE app;
CREATE SCHEMA "My App"; GRANT USAGE ON SCHEMA "My App" TO PUBLIC;
CREATE TABLE "My App".orders AS SELECT 0 AS extra, 'up'::mood AS "Mood", i AS id FROM generate_series(1, 20000) i;
GRANT SELECT ON "My App".orders TO PUBLIC;
ANALYZE;
SQL

is_deeply([ map { $_->{role} } @{ export_document($source, 'SET ROLE app')->{statements} } ],
	['app'], 'a role exports only its own statements');
is_deeply(
	[ map { @{ $_->{exemplars} } } @{ export_document($source, 'SET query_booster.save_constants = off')->{statements} } ],
	[], 'save_constants = off exports no constants');

my $first = export_document($source);
my $result = import_document($target, $first);
like($result, qr/^2\|0\|/, 'import');
like($result, qr/table public.only_here does not exist/, 'an unknown table is listed');
like($result, qr/role only_here does not exist/, 'and an unknown role');
is(listed('by_app'), '"My App".orders|{Mood,id}|3', 'tables and columns go by name');
is_deeply(statement($target, qr/by_app/)->{exemplars}, statement($source, qr/by_app/)->{exemplars}, 'exemplars arrive whole');
is_deeply(statement($target, qr/by_stranger/)->{exemplars}, [], 'without its role, a statement cannot run');
like(import_document($target, $first), qr/^0\|2\|/, 'importing again changes nothing');

$source->safe_psql('postgres', q{SET ROLE app; SELECT 1 by_app FROM "My App".orders WHERE id = 4 AND "Mood" = 'up'});
my $later = export_document($source);
like(import_document($target, $later), qr/^1\|1\|/, 'a later export');
like(import_document($target, $first), qr/^0\|2\|.*a later export/, 'then the earlier one');
like(listed('by_app'), qr/^[^\n]*\|4$/, 'the later counts stand');

run_cycle($target);
like(run("SELECT ddl FROM query_booster.optimizations() WHERE state = 'active'"),
	qr/ON "My App".orders .*\bid\b/, 'the imported workload tunes this server');

run('SELECT query_booster.import_workload(' . as_literal($later) . ", 'app')");
my $s = statement($target, qr/by_stranger/);
is("$s->{role} " . @{ $s->{exemplars} }, 'app 1', 'a fallback role takes it over');

like(refusal(as_literal($later), 'SET ROLE importer;'), qr/permission denied/, 'importing needs a grant');
run('GRANT EXECUTE ON FUNCTION query_booster.import_workload TO importer');
like(import_document($target, $sample, 'SET ROLE importer'), qr/role $me is not one that you may become/, 'and lends no other role');
is_deeply([ map { @{ $_->{exemplars} } } grep { $_->{role} eq 'importer' } statements($target, qr/./) ],
	[], 'nor its own');
like(refusal(as_literal($sample) . ", 'app'", 'SET ROLE importer;'), qr/must be able to SET ROLE "app"/, 'nor a fallback');

is(import_document($target, $given), '2|0|{}', 'the sample export loads');
is_deeply([ grep { $_->{origin} eq $sample->{origin} } statements($target, qr/./) ],
	$sample->{statements}, 'and is exported as it came');

# A copy of the sample from a new origin, with one change.
sub changed
{
	my ($change) = @_;
	local $_ = dclone($sample);

	for my $holder ($_, @{ $_->{statements} }) { $holder->{origin} = 'f' x 16; }
	$change->();
	return $_;
}

my @bad = (
	[ qr/format version 2, which is newer/, sub { $_->{version} = 2 } ],
	[ qr/\$\.format is not/, sub { $_->{format} = 'other' } ],
	[ qr/\$ is not an object/, sub { $_ = 3 } ],
	[ qr/\$\.statements\[1\]\.calls is out of range/, sub { $_->{statements}[1]{calls} = -1 } ],
	[ qr/\$\.statements\[1\]\.shape is missing/, sub { delete $_->{statements}[1]{shape} } ],
	[ qr/has more than 128 items/, sub { $_->{statements} = [ (1) x 129 ] } ],
	[ qr/larger than 2048 kB/, sub { $_->{padding} = 'x' x 3_000_000 } ]);
my $before = export_document($target)->{statements};
like(refusal(as_literal(changed($_->[1]))), $_->[0], "refused: $_->[0]") for @bad;
like(refusal('NULL'), qr/is null/, 'refused: null');
is_deeply(export_document($target)->{statements}, $before, 'each as a whole');

import_document($target, changed(sub {
	$_->{statements}[0]{query} = 'settings';
	$_->{statements}[0]{exemplars}[0]{settings} =
	  { role => $me, work_mem => '1TB', 'enable_x.y' => 'on', enable_sort => 'off' };
}));
is_deeply(statement($target, qr/^settings/)->{exemplars}[0]{settings},
	{ enable_sort => 'off' }, 'only allowed settings are imported');

# Every place in a document that holds a value.
sub places
{
	my ($place) = @_;
	my $value = $$place;

	return $place, map { places(\$value->{$_}) } sort keys %$value if ref $value eq 'HASH';
	return $place, map { places(\$_) } @$value if ref $value eq 'ARRAY';
	return $place;
}

srand 1;
my @odd = (undef, JSON::PP::true, -1, 0, 0.5, 1e18, 1e300, '', 'pg_class', 'ctid', "'\"\\", 'x' x 64,
	'0' x 16, '1' x 16, "\x{20ac}" x 1000, [], [ [] ], {}, [ 'pg_catalog', 'pg_authid' ], [ 'public', '' ]);

sub damage
{
	for my $round (0 .. rand 2)
	{
		my @places = places(\$_);
		my $other = rand() < 0.7 ? $odd[ rand @odd ] : ${ $places[ rand @places ] };

		${ $places[ rand @places ] } = dclone([$other])->[0];
	}
	return;
}

run(<<'SQL');
CREATE FUNCTION try_import(document jsonb) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	PERFORM query_booster.import_workload(document);
	PERFORM query_booster.export_workload();
	RETURN 'taken';
EXCEPTION WHEN invalid_parameter_value OR feature_not_supported THEN
	RETURN 'refused';
END $$
SQL
my %outcomes;
$outcomes{$_}++ for split /\n/, repeat($target, 1000, sub {
	my $round = shift;
	my $document = changed(sub {
		for my $holder ($_, @{ $_->{statements} })
		{
			$holder->{origin} = sprintf '%016x', $round;
		}
		damage();
	});

	return 'SELECT try_import(' . as_literal($document) . ')';
});
is(join(' ', sort keys %outcomes), 'refused taken', 'damaged documents raise no other error');

done_testing();
