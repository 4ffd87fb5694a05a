# Who competes, and the only ways in which they differ.

package Nvwal::Bench::Contenders;

use v5.36;

use Exporter 'import';
our @EXPORT_OK = qw(contender default_mode MODES SIX);

my %CONTENDERS = (
	'disk' => { install => 'stock' },
	'same medium' => { install => 'stock', wal_on_medium => 1 },
	'ceiling' => { install => 'stock', settings => { synchronous_commit => 'off' } },
	'unlogged' => { install => 'stock', unlogged => 1 },
	'ring off' => { install => 'nvwal' },
	map { $_ => { install => 'nvwal', ring => 1, settings => { nvwal_insert_mode => $_ } } }
	  MODES());

sub MODES { return qw(direct staged); }
sub SIX { return 'disk', 'same medium', 'ceiling', 'unlogged', MODES; }

sub contender ($name)
{
	return $CONTENDERS{$name} // die "there is no contender \"$name\"\n";
}

# The targets are for the mode that the build under test has by default.
sub default_mode ($site)
{
	my $server = $site->server('ring off', label => 'defaults')->create;

	$server->start;
	my $mode = $server->sql("SELECT boot_val FROM pg_settings WHERE name = 'nvwal_insert_mode'");
	$site->clear;
	return $mode;
}

1;
