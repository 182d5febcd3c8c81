# Reading the recorded workload in tests, through export_workload().
package Workload;

use strict;
use warnings FATAL => 'all';

use Carp     qw(croak);
use Exporter qw(import);
use JSON::PP;

our @EXPORT_OK = qw(export_document import_document statements statement
  held_statement filters param_values as_literal);
our %EXPORT_TAGS = (all => \@EXPORT_OK);

# $prefix is SQL to run first, such as SET ROLE.
sub export_document
{
	my ($node, $prefix) = @_;

	return decode_json(
		$node->safe_psql(
			'postgres',
			($prefix // '') . ';SELECT query_booster.export_workload()'));
}

sub as_literal
{
	my ($document) = @_;
	my $json = JSON::PP->new->utf8->canonical->allow_nonref->encode($document);

	return "'" . ($json =~ s/'/''/gr) . "'";
}

# Returns "imported|unchanged|skipped".
sub import_document
{
	my ($node, $document, $prefix) = @_;

	return $node->safe_psql('postgres',
			($prefix // '')
		  . ';SELECT * FROM query_booster.import_workload('
		  . as_literal($document) . ')');
}

# The statements whose text matches.
sub statements
{
	my ($node, $text) = @_;

	my @matching =
	  grep { $_->{query} =~ $text } @{ export_document($node)->{statements} };
	return @matching;
}

sub only_match
{
	my ($document, $text) = @_;
	my @matching = grep { $_->{query} =~ $text } @{ $document->{statements} };

	croak scalar(@matching) . " statements match $text" if @matching != 1;
	return $matching[0];
}

# The one statement whose text matches.
sub statement
{
	my ($node, $text) = @_;

	return only_match(export_document($node), $text);
}

# The same, with the exemplars that stay in memory.
sub held_statement
{
	my ($node, $text) = @_;
	my $json = $node->safe_psql(
		'postgres', q{
		CREATE FUNCTION pg_temp.held() RETURNS jsonb LANGUAGE C AS 'query_booster', 'qb_export_for_tests';
		SELECT pg_temp.held()});

	return only_match(decode_json($json), $text);
}

# A statement's patterns, as "table(column:kind,...) ...".
sub filters
{
	my ($statement) = @_;
	my @patterns;

	for my $pattern (@{ $statement->{patterns} })
	{
		my @filters =
		  map { "$_->{column}:$_->{kind}" . ($_->{wrapped} ? ':wrapped' : '') }
		  @{ $pattern->{filters} };

		push @patterns, "$pattern->{table}[1](" . join(',', @filters) . ')';
	}
	return join ' ', sort @patterns;
}

sub param_values
{
	my ($exemplar) = @_;

	return [ map { $_->{value} } @{ $exemplar->{params} } ];
}

1;
