# report() says what was done, and users' text stays text in a browser.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use QueryBooster       qw(:all);
use QueryBoosterOrders qw(:all);
use Test::More;

my $node = start_node('main');
my $folder = PostgreSQL::Test::Utils::tempdir();

sub report
{
	my ($format) = @_;

	return $node->safe_psql('postgres',
		"SELECT query_booster.report('$format')");
}

like(report('text'), qr/Time saved +0 ms.*No slow statement.*Nothing has been/s,
	'an empty report says so');
like(report(' HTML '), qr/^<!DOCTYPE html>.*<\/html>$/s,
	'the format may be typed loosely');
my (undef, undef, $error) =
  $node->psql('postgres', "SELECT query_booster.report('pdf')");
like($error, qr/unknown report format "pdf"\nHINT: .*"text" and "html"/,
	'an unknown one is refused');

# A table name and a constant, which reaches a partial index, full of markup.
my $name = "</pre><script>document.title=1</script>&amp;\e[2J";
my $table = qq{"$name"};
my $constant = '<img src=x onerror=alert(1)>';
create_orders($node, $table);
tune_column($node, 'customer', $table);
send_lookups($node, 'customer', $table);
repeat($node, 5, qq{SELECT sum(id) AS "<b>\xc3\xa9" FROM $table});
repeat($node, 3, "SELECT id FROM $table WHERE note::text LIKE '%needle%'");
run_cycle($node);
$node->safe_psql(
	'postgres', qq{
	CREATE INDEX qb_partial ON $table (shop) WHERE note = '$constant';
	COMMENT ON INDEX qb_partial IS 'query_booster v1 active partial id=7'});

my $text = report('text');
like(
	$text,
	qr/Time\ saved.*Space\ used\ +\d+\ kB.*Cost\ to\ writes.*x\ faster\].*
	   \[active\]\ btree.*in\ its\ trial.*Seq\ Scan.*Index.*\[declined\]/sx,
	'the text has figures, statements, changes, plans and what was declined');
like(
	$text,
	qr/Findings.*\[missing_extension\].*at stake.*CREATE EXTENSION/s,
	'and findings');
unlike($text, qr/\e/, 'and no control characters');

my $html = report('html');
like($html, qr/<svg.*<path class="change" data-tag="active"/,
	'a chart marks the change');
like(
	$html,
	qr/Findings.*missing_extension.*&#60;script&#62;.*CREATE EXTENSION/s,
	'the page has the findings too');
unlike($html, qr/[^\n -~]/, 'the page is ASCII, so any client encoding will do');

SKIP:
{
	my ($chromium) = grep { -x } map { "$_/chromium" } split /:/, $ENV{PATH};
	skip 'chromium is not installed', 4 unless $chromium;

	local $ENV{HOME} = $folder;
	append_to_file("$folder/report.html", $html);
	my ($dom) = run_command(
		[
			$chromium, qw(--headless --no-sandbox --disable-gpu --dump-dom),
			'--disable-background-networking',
			'--host-resolver-rules=MAP * ~NOTFOUND',
			"--user-data-dir=$folder/profile", "file://$folder/report.html"
		]);
	like($dom, qr{&lt;/pre&gt;&lt;script&gt;document.title=1&lt;/script&gt;&amp;amp;},
		'in a browser, a table name is text');
	like($dom, qr/&lt;img src=x onerror=alert\(1\)&gt;/, 'so is a constant');
	like($dom, qr/&lt;b&gt;\xc3\xa9/, 'and so is a statement');
	unlike($dom, qr/<(script|img|link|iframe)|<[^>]* (src|href)=|url\(/,
		'nothing in the page runs or makes a request');
}

done_testing();
