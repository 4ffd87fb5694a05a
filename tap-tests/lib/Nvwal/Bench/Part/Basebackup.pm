# nvwal-basebackup, which verifies its copy, against stock's pg_basebackup and
# pg_verifybackup.  Both copy the same idle stock server.

package Nvwal::Bench::Part::Basebackup;

use v5.36;

use Nvwal::Bench::Result;
use Nvwal::Bench::Workloads qw(fill);

sub _verified_copy ($target, $source)
{
	$target->copy($source);
	$target->host->output([ $target->program('pg_verifybackup'), $target->data_dir ])
	  if !$target->has_ring;
	return;
}

sub run ($bench)
{
	my $source = $bench->start_source('disk', $bench->site, label => 'source');
	my @targets = (
		$bench->server('disk', label => 'pg_basebackup'),
		$bench->server($bench->mode, label => 'nvwal-basebackup'));

	$source->settle(fill($bench->option('bulk-size')) . 'VACUUM t');
	return Nvwal::Bench::Result->new('base backup', @targets)->measure(
		3 * $bench->option('rounds'),
		sub ($target) {
			my $seconds = $bench->seconds_for(sub { _verified_copy($target, $source) });
			$target->remove;
			return seconds => $seconds;
		})->target(seconds => 'nvwal-basebackup', 'pg_basebackup', at_most => 1.05);
}

1;
