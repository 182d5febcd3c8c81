# A rewrite is offered only if it gives the same answer.
use strict;
use warnings FATAL => 'all';

use Findings     qw(:all);
use QueryBooster qw(:all);
use Test::More;

my $node = start_node('main',
	conf => "query_booster.mode = recommend\nquery_booster.sample_rate = 1");

# Added one by one to 2^24 or more, a 1 is lost in a real.  Added up customer
# by customer, most are not.
$node->safe_psql(
	'postgres', q{
	CREATE TABLE customers AS
	SELECT n AS id, repeat('region ', 20) || n % 2 AS region
	FROM generate_series(0, 199) AS n;
	ALTER TABLE customers ADD PRIMARY KEY (id);
	CREATE TABLE orders AS
	SELECT n % 200 AS customer, n / 7.0::float8 AS fine, (n % 5)::real AS whole,
		CASE WHEN n < 2 THEN 2e7 ELSE 1 END::real AS coarse,
		CASE WHEN n < 2 THEN 2e7 + 100 * n ELSE 1 - n % 2 END::real AS close
	FROM generate_series(0, 59999) AS n;
	VACUUM ANALYZE});

sub by_region
{
	my ($label, $total, $order) = @_;

	return "SELECT initcap(upper(region)) AS $label, $total
			FROM orders JOIN customers ON id = customer GROUP BY 1 ORDER BY $order";
}

my %statements = (
	lossy => by_region('lossy', 'sum(coarse)', '1'),
	swapped => by_region('swapped', 'count(*)', 'sum(close)'),
	rounded => by_region('rounded', 'sum(fine)', '2 DESC'),
	exact => by_region('exact', 'sum(whole)', 'max(fine) DESC'));

repeat($node, 3, $_) for values %statements;
run_cycle($node);

my $rewrite = qr/^ ?SELECT/m;
unlike(finding($node, 'suggestion', 'early_aggregate', 'lossy'),
	$rewrite, 'grouping first is not offered if a real comes out a thousandth higher');
unlike(finding($node, 'suggestion', 'early_aggregate', 'swapped'),
	$rewrite, 'nor if the same rows come in another order');
like(finding($node, 'suggestion', 'early_aggregate', 'rounded'),
	$rewrite, 'it is if only the last digits change');
fires_with_rewrite($node, 'early_aggregate', 'exact', $statements{exact});

done_testing();
