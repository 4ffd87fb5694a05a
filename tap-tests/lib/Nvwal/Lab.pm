# Virtual machines that are linked to each other and to nothing else.
#
#   my ($alpha, $beta) = Nvwal::Lab::guests('alpha', { name => 'beta', fsdax => 1 });
#   print $alpha->output('rdma link');
#
# Nvwal::Lab::Host and Nvwal::Lab::Guest say what a guest can do, and
# Nvwal::Lab::Node runs PostgreSQL on one.  Guests stop when the program ends.

package Nvwal::Lab;

use v5.36;

use File::Basename qw(basename);
use File::Path qw(make_path);
use File::Temp qw(tempdir);

use Nvwal::Lab::Guest;
use Nvwal::Lab::Machine;
use Nvwal::Lab::Process;
use Nvwal::Wait qw(wait_until);

# Returns a test's booted hosts, one for each name or { name, fsdax, ... }.
# They are real machines if the environment describes any; see Nvwal::Lab::Machine.
sub guests (@wanted)
{
	return emulated_guests(@wanted) if !Nvwal::Lab::Machine::are_given();
	my %places = _places();
	return Nvwal::Lab::Machine::take($places{results},
		map { ref $_ ? $_ : { name => $_ } } @wanted);
}

# The same, but never real machines.  "class" may name a subclass of Nvwal::Lab::Guest.
sub emulated_guests (@wanted)
{
	my %places = _places();
	my @links = map { "port$_" } 1 .. @wanted;
	_start_switch(\@links, %places);

	my @guests = map {
		my %args = ref $wanted[$_] ? %{ $wanted[$_] } : (name => $wanted[$_]);
		($args{class} // 'Nvwal::Lab::Guest')->new(%args, number => $_ + 1, link => $links[$_], %places)
	} 0 .. $#wanted;
	Nvwal::Lab::Host::boot(@guests);
	return @guests;
}

sub _places
{
	my $directory = tempdir('lab.XXXXXX', TMPDIR => 1, CLEANUP => 1);
	my $results =
	  ($ENV{NVWAL_RESULTS} // $directory) . '/' . basename($0, '.pl');
	make_path($results);
	return directory => $directory, results => $results;
}

# A QEMU without a machine is a hub that stays up whichever guest goes down.
sub _start_switch ($links, %places)
{
	my @ports = map {
		(   -netdev => "stream,id=$_,server=on,addr.type=unix,addr.path=$_",
			-netdev => "hubport,id=hub-$_,hubid=0,netdev=$_")
	} @$links;
	Nvwal::Lab::Process->new(
		command => [
			qw(qemu-system-x86_64 -machine none -nodefaults -display none),
			@ports
		],
		directory => $places{directory},
		log => "$places{results}/switch.log");
	wait_until(
		"the switch has started (see $places{results}/switch.log)",
		sub { !grep { !-S "$places{directory}/$_" } @$links });
	return;
}

1;
