# A throwaway server that lasts as long as the program, and clients for it.
package Bench::Server;

use strict;
use warnings FATAL => 'all';

use Exporter       qw(import);
use File::Basename qw(dirname);
use File::Temp;
use IPC::Open2 qw(open2);
use IPC::Open3 qw(open3);

our @EXPORT_OK = qw(start_server keep_server read_file temp_file output_of
  psql sql sql_file pgbench_ms);

my ($keeper, $to_keeper);

# Start the server with these lines of configuration, and point clients at it.
sub start_server
{
	my (@settings) = @_;

	delete @ENV{ grep { /^PG[A-Z]/ } keys %ENV };
	$keeper = open2(my $from_keeper,
		$to_keeper, dirname(__FILE__) . '/../../../scripts/server', @settings);
	while (my $line = <$from_keeper>)
	{
		last if $line eq "\n";
		my ($name, $value) = $line =~ /^(\w+)=(.*)/;
		$ENV{$name} = $value;    ## no critic (RequireLocalizedPunctuationVars)
	}
	die "could not start a server\n" unless $ENV{PGHOST};
	return;
}

# Leave the server running when the program ends.
sub keep_server
{
	print {$to_keeper} "keep\n";
	close $to_keeper;
	waitpid $keeper, 0;
	return;
}

END
{
	local $? = $?;
	if ($keeper) { close $to_keeper; waitpid $keeper, 0; }
}

sub read_file
{
	my ($path) = @_;

	open my $file, '<', $path or die "could not open \"$path\": $!\n";
	my $text = do { local $/ = undef; <$file> };
	close $file;
	return $text;
}

# A file with this text, which is removed when the returned object goes.
sub temp_file
{
	my ($text) = @_;
	my $file = File::Temp->new;

	print {$file} $text;
	close $file;
	return $file;
}

# What a command prints; dies if it fails.
sub output_of
{
	my (@command) = @_;

	open my $pipe, '-|', @command or die "could not run $command[0]: $!\n";
	my $output = do { local $/ = undef; <$pipe> };
	close $pipe or die "failed: @command\n";
	chomp $output;
	return $output;
}

sub psql
{
	my ($database, @arguments) = @_;

	return output_of(qw(psql -X -q -v ON_ERROR_STOP=1 -d),
		$database, @arguments);
}

sub sql_file
{
	my ($database, $path, @arguments) = @_;

	return psql($database, qw(-A -t -f), $path, @arguments);
}

# Run a psql script, and return its bare values.
sub sql
{
	my ($database, $script, @arguments) = @_;

	return sql_file($database, temp_file($script), @arguments);
}

# Run pgbench with one client, and return the milliseconds a transaction took.
sub pgbench_ms
{
	my ($database, @arguments) = @_;
	my $pid =
	  open3(my $input, my $pipe, undef, 'pgbench', '-n', @arguments, $database);
	my $output = do { local $/ = undef; <$pipe> };

	close $input;
	waitpid $pid, 0;
	die "pgbench failed in $database:\n$output\n" if $?;
	my ($tps) = $output =~ /^tps = ([\d.]+)/m;
	return 1000 / $tps;
}

1;
