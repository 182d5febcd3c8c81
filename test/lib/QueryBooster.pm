# Helpers for the TAP tests.  Each takes a PostgreSQL::Test::Cluster node, and
# works in the database "postgres" unless it is given dbname => '...'.
package QueryBooster;

use strict;
use warnings FATAL => 'all';

use Carp     qw(croak);
use Exporter qw(import);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;

our @EXPORT_OK = qw(start_node repeat run_cycle set_config wait_until
  stop_at wait_for_stop_point resume suspend);
our %EXPORT_TAGS = (all => \@EXPORT_OK);

# Start a node that preloads the library and has the extension created.  Its
# worker cycles only when asked, unless conf sets a naptime.
#   conf      more lines for postgresql.conf
#   init      arguments for $node->init, such as [ allows_streaming => 1 ]
#   extension false to leave out CREATE EXTENSION
#   install_path  another installation than the one in PATH
sub start_node
{
	my ($name, %options) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name, install_path => $options{install_path});

	local $ENV{LC_ALL} = 'C.UTF-8';
	$node->init(@{ $options{init} // [] });
	$node->append_conf(
		'postgresql.conf',
		join "\n",
		'shared_preload_libraries = query_booster',
		"query_booster.naptime = '1h'",
		'shared_buffers = 128MB',
		'autovacuum = off',
		'log_statement = ddl',
		$options{conf} // ());
	$node->start;
	$node->safe_psql('postgres', 'CREATE EXTENSION query_booster')
	  if $options{extension} // 1;
	return $node;
}

# Run a statement $count times in one session, and return the output.  In
# place of a string, a function may make the statement from 1, 2, ... $count.
sub repeat
{
	my ($node, $count, $statement, %options) = @_;
	my @statements = map { ref $statement ? $statement->($_) : $statement }
	  1 .. $count;

	return $node->safe_psql($options{dbname} // 'postgres',
		join ";\n", @statements);
}

# Run one whole cycle, and return its progress notices.
sub run_cycle
{
	my ($node, %options) = @_;
	my ($status, undef, $notices) = $node->psql(
		$options{dbname} // 'postgres',
		'CALL query_booster.run()',
		timeout => $PostgreSQL::Test::Utils::timeout_default);

	croak "run() failed: $notices" if $status != 0;
	return $notices;
}

# Change settings, given as name => value, for the whole server.
sub set_config
{
	my ($node, %settings) = @_;

	for my $name (sort keys %settings)
	{
		my $value = $settings{$name} =~ s/'/''/gr;

		$node->safe_psql('postgres', "ALTER SYSTEM SET $name = '$value'");
	}

	# A session that starts after the postmaster has reloaded sees the change.
	my $loaded = $node->safe_psql('postgres', 'SELECT pg_conf_load_time()');
	$node->reload;
	wait_until($node, "SELECT pg_conf_load_time() > '$loaded'");
	return;
}

# Poll until a query returns true; die if it never does.
sub wait_until
{
	my ($node, $query, %options) = @_;

	$node->poll_query_until($options{dbname} // 'postgres', $query)
	  or croak "timed out waiting for: $query";
	return;
}

# How long each node's log was when its stop point was set.
my %log_offset;

# Make the worker pause when it reaches a stop point.
sub stop_at
{
	my ($node, $point) = @_;

	$log_offset{ $node->name } = -s $node->logfile;
	set_config($node, 'query_booster.stop_at' => $point);
	return;
}

# Wait until the worker pauses there, and return its process ID.
sub wait_for_stop_point
{
	my ($node, $point) = @_;
	my $offset = $log_offset{ $node->name } // 0;
	my $line = qr/\[(\d+)\].*stopped at "\Q$point\E"/;

	$node->wait_for_log($line, $offset);
	my ($pid) = slurp_file($node->logfile, $offset) =~ $line;
	return $pid;
}

sub resume
{
	my ($node) = @_;

	set_config($node, 'query_booster.stop_at' => '');
	return;
}

# Stop a server process with SIGSTOP while it sleeps.  At another moment it
# might hold a lock that everyone needs.  SIGCONT lets it go on.
sub suspend
{
	my ($node, $pid) = @_;
	my $sleeps = "SELECT wait_event_type IN ('Activity', 'Extension')
				  FROM pg_stat_activity WHERE pid = $pid";

	while (kill 'STOP', $pid)
	{
		return if $node->safe_psql('postgres', $sleeps) eq 't';
		kill 'CONT', $pid;
	}
	croak "could not stop process $pid: $!";
}

1;
