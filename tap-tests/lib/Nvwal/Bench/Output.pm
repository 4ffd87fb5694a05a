# The files that a benchmark leaves: its tables, its JSON and its plots.

package Nvwal::Bench::Output;

use v5.36;

use JSON::PP;

use Nvwal::Bench::Plot;
use Nvwal::Bench::Report;

sub _write ($name, $content)
{
	open my $file, '>', "$ENV{NVWAL_RESULTS}/$name" or die "could not create $name: $!\n";
	print {$file} $content;
	close $file or die "could not write $name: $!\n";
	return;
}

sub _caption ($run)
{
	my $caption =
	  $run->{medium} eq 'emulated'
	  ? 'Persistent memory is EMULATED on DRAM (tmpfs): this is not a hardware figure.'
	  : "The ring's medium is $run->{medium}.";

	return $caption if !$run->{standby_machines};
	return "\"standby\" names its own media. Elsewhere: $caption";
}

sub _release_line ($run)
{
	return "The last release is not built, so nothing is compared with it.\n" if !$run->{has_release};
	return $run->{release_commit} ? "\"release\" is commit $run->{release_commit}.\n" : '';
}

# $run holds the JSON's fields.  Returns the tables.
sub save ($run)
{
	my @results = @{ $run->{results} };
	my $caption = _caption($run);
	my $text =
		"Medians of interleaved rounds, with $run->{seconds} s for each run of "
	  . "pgbench; in brackets, the quartiles of the ratio.\n$caption\n"
	  . _release_line($run)
	  . Nvwal::Bench::Report::text(@results);

	_write('bench.txt', $text);
	_write('bench.json', JSON::PP->new->canonical->pretty->convert_blessed->encode($run));
	_write('targets.svg', Nvwal::Bench::Plot::targets($caption, @results))
	  if map { $_->targets } @results;
	_write(lc($_->workload =~ s/\W+/-/gr) . '.svg', Nvwal::Bench::Plot::workload($caption, $_))
	  for @results;
	return $text;
}

1;
