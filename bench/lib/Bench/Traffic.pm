# pgbench running in the background until it is told to stop.
package Bench::Traffic;

use strict;
use warnings FATAL => 'all';

use Bench::Server qw(read_file);
use File::Glob    qw(bsd_glob);
use File::Temp;
use IPC::Open3 qw(open3);
use List::Util qw(max);

sub start
{
	my ($class, $database, @arguments) = @_;
	my $self = { folder => File::Temp->newdir };

	$self->{pid} = open3(my $input, $self->{output}, undef,
		qw(pgbench --no-vacuum --time=86400 --log),
		"--log-prefix=$self->{folder}/log", @arguments, $database);
	close $input;
	return bless $self, $class;
}

# Returns { calls, slowest_ms } for each script, in order.  Dies if any
# statement failed.
sub stop
{
	my ($self) = @_;
	my @scripts;

	# pgbench takes this signal to mean that its time is up.
	kill 'ALRM', $self->{pid};
	my $output = do { local $/ = undef; readline $self->{output} };
	waitpid delete $self->{pid}, 0;
	die "a statement failed:\n$output\n"
	  if $? || $output !~ /^number of failed transactions: 0 /m;

	for (map { split /^/, read_file($_) } bsd_glob("$self->{folder}/log*"))
	{
		my ($microseconds, $number, $lag) = (split)[ 2, 3, 6 ];
		my $script = $scripts[$number] //= { slowest_ms => 0 };

		# Under --rate, the time includes how late the call was sent.
		$microseconds -= $lag // 0;
		$script->{calls}++;
		$script->{slowest_ms} = max $script->{slowest_ms}, $microseconds / 1000;
	}
	return @scripts;
}

sub DESTROY
{
	my ($self) = @_;

	kill 'TERM', $self->{pid} if $self->{pid};
	return;
}

1;
