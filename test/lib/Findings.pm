# Reading findings() and trying out what it suggests.
package Findings;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use Test::More;

our @EXPORT_OK = qw(kinds_for finding fires_with_rewrite);
our %EXPORT_TAGS = (all => \@EXPORT_OK);

# Statements are told apart by a column alias, their label.
sub kinds_for
{
	my ($node, $label) = @_;

	return $node->safe_psql(
		'postgres', qq{
		SELECT string_agg(kind, ',' ORDER BY kind) FROM query_booster.findings()
		WHERE query ~ '\\m$label\\M'});
}

# One column of the findings of a kind, for a statement's label or a table.
sub finding
{
	my ($node, $column, $kind, $label) = @_;

	return $node->safe_psql(
		'postgres', qq{
		SELECT $column FROM query_booster.findings()
		WHERE kind = '$kind' AND coalesce(query, table_name::text) ~ '\\m$label\\M'});
}

# The suggestion runs as given, and prints the rows that the statement does.
sub fires_with_rewrite
{
	my ($node, $kind, $label, $statement) = @_;
	my $suggestion = finding($node, 'suggestion', $kind, $label);
	my $rows = $node->safe_psql('postgres', $statement);

	note finding($node, 'evidence', $kind, $label), "\n", $suggestion;
	ok($rows ne '' && $suggestion =~ /^ ?SELECT/m, "$label: $kind has a rewrite");
	is($node->safe_psql('postgres', $suggestion),
		$rows, "$label: it returns the same rows");
	return;
}

1;
