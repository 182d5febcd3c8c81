# A folder made with the TPC-H kit: dss.ddl, dbgen's *.tbl, and qgen's queries
# for two seeds, in tune/1.sql ... and time/1.sql ...
package Bench::Tpch;

use strict;
use warnings FATAL => 'all';
use parent 'Bench::Workload';

use Digest::MD5    qw(md5_hex);
use List::Util     qw(sum);
use Bench::Server  qw(read_file sql sql_file);
use File::Basename qw(dirname);

my $TRAINING_TIMEOUT_MS = 3_000;
my $TIMING_TIMEOUT_MS = 20_000;

my %PRIMARY_KEYS = (
	region => 'r_regionkey',
	nation => 'n_nationkey',
	part => 'p_partkey',
	supplier => 's_suppkey',
	partsupp => 'ps_partkey, ps_suppkey',
	customer => 'c_custkey',
	orders => 'o_orderkey',
	lineitem => 'l_orderkey, l_linenumber');

sub new
{
	my ($class, $folder, $options) = @_;

	return $class->SUPER::new($folder, { calls => 3, %$options });
}

sub layout_folder { return dirname(__FILE__) . '/../../tpch'; }
sub settings      { return "query_booster.storage_budget = '100%'"; }
sub min_calls     { return 1; }

sub reads
{
	return map { "q$_" } 1 .. 22;
}

sub load
{
	my ($self, $database) = @_;

	sql_file($database, "$self->{folder}/dss.ddl");
	for my $table (sort keys %PRIMARY_KEYS)
	{
		local $ENV{TBL} = "$self->{folder}/$table.tbl";

		# Some versions of dbgen end each line with a delimiter.
		sql($database, <<~"END");
			\\copy $table FROM PROGRAM 'sed "s/|\$//" "\$TBL"' (DELIMITER '|')
			ALTER TABLE $table ADD PRIMARY KEY ($PRIMARY_KEYS{$table});
			END
	}
	sql($database, 'VACUUM ANALYZE');
	return;
}

# One of qgen's queries, as a single statement in PostgreSQL's dialect.  The
# view of Q15 becomes a WITH clause, which is that query's approved variant.
sub _query
{
	my ($self, $seed_folder, $name) = @_;
	my $number = substr $name, 1;

	return read_file("$self->{folder}/$seed_folder/$number.sql") =~ s/^--.*//gmr
	  =~ s/drop view \w+;//r =~ s/create view (.*?) as\b(.*?);/with $1 as ($2)/sr
	  =~ s/day \(3\)/day/r =~ s/limit -1;//r =~ s/;\s*(limit \d+;)/ $1/r;
}

# Run a query, turning a statement timeout into a result.
sub _run
{
	my ($self, $database, $query, $timeout_ms) = @_;
	my $output = sql($database, <<~"END", '-v', 'ON_ERROR_STOP=0', '-v', 'VERBOSITY=terse');
		SET statement_timeout = $timeout_ms;
		\\timing on
		$query
		\\echo :SQLSTATE
		END
	my ($rows, $ms, $sqlstate) = $output =~ /(.*)^Time: ([\d.]+) ms.*\n(\w+)\z/sm;

	return { ms => $timeout_ms, timed_out => 1 } if $sqlstate eq '57014';
	die "a query failed in $database: $query\n" if $sqlstate ne '00000';
	return { ms => $ms, answer => md5_hex(sort split /^/, $rows) };
}

sub train
{
	my ($self, $database, undef, $writes_only) = @_;

	return if $writes_only;
	$self->_run($database, $self->_query('tune', $_), $TRAINING_TIMEOUT_MS)
	  for ($self->reads) x $self->{calls};
	return;
}

sub measure
{
	my ($self, $database, $name, $count) = @_;
	my @runs = map {
		$self->_run($database, $self->_query('time', $name), $TIMING_TIMEOUT_MS)
	} 1 .. $count;

	return { %{ $runs[0] }, ms => sum(map { $_->{ms} } @runs) / $count };
}

1;
