# Printing what bench/compare measured.
#
# A result is { name, added_share, tuning_s, statements => { NAME => { ms,
# answer, timed_out } } }, and there is one for each layout.
package Bench::Report;

use strict;
use warnings FATAL => 'all';

use Exporter   qw(import);
use List::Util qw(max reduce sum uniq);

our @EXPORT_OK = qw(print_comparison differing_answers);

# How many times faster $result is than $base: the geometric mean.
sub _speedup
{
	my ($result, $base, @names) = @_;
	my @logs =
	  map { log($base->{statements}{$_}{ms} / $result->{statements}{$_}{ms}) }
	  @names;

	return exp(sum(@logs) / @logs);
}

sub _print_row
{
	my ($label, @cells) = @_;

	printf "%-30s%s\n", $label, join '', map { sprintf '%14s', $_ } @cells;
	return;
}

sub _print_times
{
	my ($results, @names) = @_;

	for my $name (@names)
	{
		_print_row($name,
			map   { sprintf $_->{timed_out} ? '>%.0f' : '%.3f', $_->{ms} }
			  map { $_->{statements}{$name} } @$results);
	}
	return;
}

sub _print_ratios
{
	my ($label, $results, $ratio_of) = @_;

	_print_row($label,
		map { sprintf $_ < 0.1 ? '%.2gx' : '%.2fx', $_ }
		map { $ratio_of->($_) } @$results);
	return;
}

sub print_comparison
{
	my ($results, $reads, $writes) = @_;
	my %named = map { $_->{name} => $_ } @$results;
	my $untuned = $named{untuned};
	my $best_peer = reduce { _speedup($a, $b, @$reads) > 1 ? $a : $b }
	  grep { $_->{name} !~ /^(?:untuned|expert|query_booster)$/ } @$results;

	print "\n";
	_print_row('ms a call', map { $_->{name} } @$results);
	_print_times($results, @$reads, @$writes);
	print "\n";
	for my $base (grep { defined } $untuned, $best_peer, $named{expert})
	{
		_print_ratios("read speed / $base->{name}",
			$results, sub { _speedup($_[0], $base, @$reads) });
	}
	if ($untuned)
	{
		_print_ratios(
			'worst read time / untuned',
			$results,
			sub {
				my ($result) = @_;
				max map { _speedup($untuned, $result, $_) } @$reads;
			});
		_print_ratios('write time / untuned',
			$results, sub { _speedup($untuned, $_[0], @$writes) })
		  if @$writes;
	}
	_print_row('added space / tables',
		map { sprintf '%.0f%%', 100 * $_->{added_share} } @$results);
	_print_row('tuning time',
		map { sprintf '%.1f s', $_->{tuning_s} } @$results);
	print "\n";
	return;
}

# The reads that did not return the same rows under every layout.
sub differing_answers
{
	my ($results, $reads) = @_;

	return grep {
		my $name = $_;
		uniq(map { $_->{statements}{$name}{answer} // () } @$results) > 1;
	} @$reads;
}

1;
