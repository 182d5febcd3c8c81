# The reference is complete, links lead somewhere, and the tutorial works.
use strict;
use warnings FATAL => 'all';

use File::Basename qw(dirname);
use PostgreSQL::Test::Utils;
use QueryBooster qw(:all);
use Test::More;

my $node = start_node('main', extension => 0);

my $tutorial = join "\n",
  slurp_file('docs/getting-started.md') =~ /^```sql\n(.*?)^```/gms;
my $output = $node->safe_psql('postgres', $tutorial);
like($output, qr/^visits\|\{guest_id\}\|3\|optimizable/m, 'it finds a pattern');
like($output, qr/\|active\|.*CREATE INDEX/, 'it builds an index');
like($output, qr/^active\|measured[^\n]*\z/m, 'it applies a recommendation');

my $reference = slurp_file('docs/reference.md');
my %sections = map { /\A([^\n]*)/ => $_ } split /^### /m, $reference;

sub rows
{
	my ($query) = @_;

	return map { [ split /\|/, $_, -1 ] } split /\n/,
	  $node->safe_psql('postgres', $query);
}

foreach my $routine (
	rows(
		q{SELECT proname, array_to_string(proargnames, ' ') FROM pg_proc
		  WHERE pronamespace = 'query_booster'::regnamespace
			AND prorettype <> 'void'::regtype OR
				pronamespace = 'query_booster'::regnamespace AND prokind = 'p'}))
{
	my ($name, $arguments) = @{$routine};
	my ($heading) = grep { /`$name\(/ } keys %sections;
	my $text = defined $heading ? $sections{$heading} : $reference;

	like($text, qr/`$name\(/, "$name() is described");
	is(join(' ', grep { $text !~ /[`( ]$_[`) ]/ } split ' ', $arguments),
		'', 'with its arguments and columns');
}

my @settings = rows(
	q{SELECT substring(name FROM '\.(.*)'), current_setting(name), source
	  FROM pg_settings WHERE name LIKE 'query\_booster.%' ORDER BY 1});
foreach my $setting (grep { $_->[2] eq 'default' } @settings)
{
	my ($name, $value) = @{$setting};
	my $default = $value eq '' ? '' : "`$value` ";

	like($reference, qr/^\| `$name` \| \Q$default\E\|/m, "$name has its default");
}
my ($table) = $reference =~ /^## Settings(.*)/ms;
is_deeply(
	[ sort $table =~ /^\| `(\w+)`/gm ],
	[ sort map { $_->[0] } @settings ],
	'the settings listed are those that exist');

foreach my $page ('README.md', glob 'docs/*.md')
{
	my @broken = grep { !-e dirname($page) . "/$_" }
	  slurp_file($page) =~ /\]\(([^)#:]+)[)#]/g;

	is("@broken", '', "the links in $page lead somewhere");
}

done_testing();
