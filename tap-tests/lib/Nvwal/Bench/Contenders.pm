# Who competes, and the only ways in which they differ.

package Nvwal::Bench::Contenders;

use v5.36;

use Exporter 'import';
our @EXPORT_OK = qw(contender MODES SIX);

my %CONTENDERS = (
	'disk' => { install => 'stock' },
	'same medium' => { install => 'stock', wal_on_medium => 1 },
	'ceiling' => { install => 'stock', settings => { synchronous_commit => 'off' } },
	'unlogged' => { install => 'stock', unlogged => 1 },
	'ring off' => { install => 'nvwal' },
	'defaults' => { install => 'nvwal', ring => 1 },
	'memory' => { install => 'nvwal', ring => 1, in_memory => 1 },
	'release' => { install => 'release', ring => 1 },
	map { $_ => { install => 'nvwal', ring => 1, settings => { nvwal_insert_mode => $_ } } }
	  MODES());

sub MODES { return qw(direct staged); }
sub SIX { return 'disk', 'same medium', 'ceiling', 'unlogged', MODES; }

sub contender ($name)
{
	return $CONTENDERS{$name} // die "there is no contender \"$name\"\n";
}

1;
