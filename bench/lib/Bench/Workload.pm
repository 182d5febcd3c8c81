# A workload folder: setup.sql, and pgbench scripts in reads/ and writes/.
#
# Case.pm and Tpch.pm have the same methods.
package Bench::Workload;

use strict;
use warnings FATAL => 'all';

use Bench::Server  qw(pgbench_ms sql_file);
use File::Basename qw(basename);
use File::Glob     qw(bsd_glob);

# Timing uses seeds from 1 up, so it sees other constants than tuning did.
my $TRAINING_SEED = 1000;

sub new
{
	my ($class, $folder, $options) = @_;

	return bless { calls => 12, %$options, folder => $folder }, $class;
}

# The folder that holds expert.sql and peers/.
sub layout_folder { my ($self) = @_; return $self->{folder}; }

# Server settings that the suite needs.
sub settings { return (); }

# The fewest calls that make a measurement.
sub min_calls { return 8; }

sub load
{
	my ($self, $database) = @_;

	sql_file($database, "$self->{folder}/setup.sql", '-v',
		"rows=$self->{rows}");
	return;
}

sub _scripts
{
	my ($self, $kind) = @_;

	return map { "$kind/" . basename($_, '.sql') }
	  bsd_glob("$self->{folder}/$kind/*.sql");
}

sub reads  { my ($self) = @_; return $self->_scripts('reads'); }
sub writes { my ($self) = @_; return $self->_scripts('writes'); }

# Send the traffic that tuning learns from.  Other layouts get its writes
# only, so that all hold the same rows.
sub train
{
	my ($self, $database, $pass, $writes_only) = @_;

	$self->measure($database, $_, $self->{calls}, $TRAINING_SEED + $pass)
	  for $writes_only ? () : $self->reads, $self->writes;
	return;
}

# Call a statement $count times, and return { ms => the time of one call }.
# Other suites add "answer", a digest of the rows, or "timed_out".
sub measure
{
	my ($self, $database, $name, $count, $seed) = @_;

	return {
		ms => pgbench_ms(
			$database, "--file=$self->{folder}/$name.sql",
			"--transactions=$count", "--random-seed=$seed",
			"--define=rows=$self->{rows}", "--protocol=$self->{protocol}")
	};
}

# Die unless the tuned database still accepts what it must.
sub check { return; }

1;
