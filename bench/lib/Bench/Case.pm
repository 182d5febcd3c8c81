# A case folder: setup.sql, workload.sql with one statement a line, and perhaps
# writes.sql, which must succeed after tuning.
package Bench::Case;

use strict;
use warnings FATAL => 'all';
use parent 'Bench::Workload';

use Bench::Server qw(read_file sql sql_file);
use Digest::MD5   qw(md5_hex);
use List::Util    qw(sum);

sub new
{
	my ($class, $folder, $options) = @_;
	my $self = $class->SUPER::new($folder, $options);
	my @lines = grep { /^\w/ } split /^/, read_file("$folder/workload.sql");

	$self->{prologue} = join '', grep { /^PREPARE/i } @lines;
	$self->{statements} = [ grep { !/^PREPARE/i } @lines ];
	return $self;
}

sub reads
{
	my ($self) = @_;

	return map { "q$_" } 1 .. @{ $self->{statements} };
}

sub writes { return (); }

sub train
{
	my ($self, $database, undef, $writes_only) = @_;

	return if $writes_only;
	$self->measure($database, $_, $self->{calls}) for $self->reads;
	return;
}

# Time $count calls in one session.  Rows are compared without their order,
# which a statement may leave open.
sub time_statement
{
	my ($self, $database, $statement, $count) = @_;
	my @lines = split /\n/,
	  sql($database, "$self->{prologue}\\timing on\n" . "$statement\n" x $count);
	my @times = map  { /^Time: ([\d.]+) ms/ } @lines;
	my %calls;

	$calls{$_} += 1 for grep { !/^Time: / } @lines;
	return {
		ms => sum(@times) / $count,
		answer => md5_hex(map { $calls{$_} / $count . " $_\n" } sort keys %calls)
	};
}

sub measure
{
	my ($self, $database, $name, $count) = @_;

	return $self->time_statement($database,
		$self->{statements}[ substr($name, 1) - 1 ], $count);
}

sub check
{
	my ($self, $database) = @_;

	return unless -e "$self->{folder}/writes.sql";
	sql_file($database, "$self->{folder}/writes.sql");
	print "writes.sql succeeds after tuning.\n";
	return;
}

1;
