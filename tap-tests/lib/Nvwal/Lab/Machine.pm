# A host that is a real machine, described by the variables NVWAL_LAB_n_...;
# docs/lab.md lists them.  When a test asks it for something that they do not
# give, the rest of that test is skipped.

package Nvwal::Lab::Machine;

use v5.36;

use parent 'Nvwal::Lab::Host';

use Carp;
use File::Basename qw(basename);
use List::Util qw(max);

use Nvwal::Lab::Process;
use Nvwal::Wait qw(wait_until);

my @REQUIRED = qw(COMMAND ADDRESS DIRECTORY);
my @PATHS = qw(DIRECTORY PREFIX TMPFS ERASE_DEVDAX FSDAX);
my %DEFAULTS = (PREFIX => '/usr/local/nvwal', TMPFS => '/dev/shm', PORT => 25432);
my @KNOWN =
  (@REQUIRED, @PATHS, qw(PORT INTERFACE RDMA_DEVICE POWER_OFF POWER_ON));

my @in_use;
my $parent = $$;

END
{
	local $? = 0;
	$_->_finish for $$ == $parent ? @in_use : ();
}

# Whether the variables describe any machine.
sub are_given
{
	return !!_variables();
}

sub _variables
{
	return grep { /^NVWAL_LAB_\d/ && $ENV{$_} ne '' } sort keys %ENV;
}

# Returns booted machines, one for each { name, fsdax }.  Nothing is touched
# unless there are enough of them.
sub take ($results, @wanted)
{
	my @given = _descriptions();
	_skip_rest('it needs ' . @wanted . ' machines, and ' . @given . ' given')
	  if @wanted > @given;

	my @peers = map { $_->{ADDRESS} } @given[ 0 .. $#wanted ];
	my @machines =
	  map { _new($wanted[$_]{name}, $_ + 1, $given[$_], \@peers, $results) }
	  0 .. $#wanted;
	$machines[$_]->fsdax for grep { $wanted[$_]{fsdax} } 0 .. $#wanted;
	push @in_use, @machines;
	Nvwal::Lab::Host::boot(@machines);
	return @machines;
}

# A hash of variables for each machine.  A misspelt name would only make tests
# skip, so it is an error.
sub _descriptions
{
	my %given;
	for my $variable (_variables())
	{
		my ($number, $key) = $variable =~ /^NVWAL_LAB_([1-9])_(.*)/;
		die "$variable is not a variable of the lab; see docs/lab.md\n"
		  if !$key || !grep { $_ eq $key } @KNOWN;
		$given{$number}{$key} = $ENV{$variable};
	}
	return map { _checked($_, %DEFAULTS, %{ $given{$_} // {} }) }
	  1 .. max(keys %given);
}

sub _checked ($number, %given)
{
	my $prefix = "NVWAL_LAB_${number}_";
	for my $key (@REQUIRED, $given{POWER_OFF} ? 'POWER_ON' : ())
	{
		die "$prefix$key is not set; see docs/lab.md\n" if !$given{$key};
	}

	# Tests put these into shell commands as they are.
	for my $key (grep { defined $given{$_} } @PATHS)
	{
		die "$prefix$key must be an absolute path of letters, digits and \"_.+-\"\n"
		  if $given{$key} !~ m{\A/[\w/.+-]+\z}a;
	}
	die "${prefix}ADDRESS must be a numeric IPv4 address\n"
	  if $given{ADDRESS} !~ /\A\d+(\.\d+){3}\z/;
	die "${prefix}PORT must be a number from 1024 to 65000\n"
	  if $given{PORT} !~ /\A\d+\z/ || $given{PORT} < 1024 || $given{PORT} > 65000;
	return \%given;
}

sub _new ($name, $number, $given, $peers, $results)
{
	my $own = "nvwal-lab-$number";
	return bless {
		name => $name,
		number => $number,
		given => $given,
		peers => $peers,
		results => $results,
		own => $own,
		address => $given->{ADDRESS},
		next_port => $given->{PORT},
		disk => "$given->{DIRECTORY}/$own/disk",
		log_dir => "$given->{DIRECTORY}/$own/logs",
		own_log => "$results/$name.agent",
	},
	  __PACKAGE__;
}

sub _skip_rest ($reason)
{
	require Test::More;
	my $test = Test::More->builder;
	$test->skip_all($reason) if !$test->current_test;
	$test->diag("the rest of $0 is skipped: $reason");
	$test->skip("the rest: $reason");
	$test->done_testing;
	exit 0;
}

sub _need ($self, $key, $what)
{
	return $self->{given}{$key} // _skip_rest(
		"it needs $what, and NVWAL_LAB_$self->{number}_$key is not set");
}

sub devdax ($self) { return $self->_need(ERASE_DEVDAX => 'a DAX device to erase'); }

sub fsdax ($self) { return $self->_need(FSDAX => 'file-system DAX') . "/$self->{own}"; }

sub tmpfs ($self) { return "$self->{given}{TMPFS}/$self->{own}"; }

sub interface ($self) { return $self->_need(INTERFACE => 'a network interface to disturb'); }

sub rdma_device ($self) { return $self->_need(RDMA_DEVICE => "the RDMA device's counters"); }

sub program ($self, $path)
{
	my $copy = "$self->{disk}/" . basename($path);
	open(my $file, '<:raw', $path) or croak "could not open $path: $!";
	my $bytes = do { local $/ = undef; <$file> };
	close $file;
	$self->output("cat >$copy; chmod +x $copy", stdin => $bytes);
	return $copy;
}

# Its network is not the lab's alone.
sub trusted_clients ($self) { return map { "$_/32" } @{ $self->{peers} }; }

sub start ($self, $command, %options)
{
	_skip_rest("it needs root, and NVWAL_LAB_$self->{number}_COMMAND"
		  . ' starts the agent as another user')
	  if $options{root} && $self->{agent_uid} != 0;
	return $self->SUPER::start($command, %options);
}

sub power_cut ($self)
{
	$self->_need(POWER_OFF => 'a power cut');
	return if !$self->{process};
	$self->_switch('POWER_OFF');
	return $self->_disconnect;
}

sub _switch ($self, $key)
{
	system('sh', '-c', 'exec </dev/null >>"$0" 2>&1; eval "$1"',
		$self->{own_log}, $self->{given}{$key}) == 0
	  or croak "NVWAL_LAB_$self->{number}_$key failed; see $self->{name}.agent among the results";
	return;
}

# An earlier test may have left it without power.
sub _power_on ($self)
{
	$self->_switch('POWER_ON') if $self->{given}{POWER_ON};
	return $self->_connect;
}

# The command fails until the machine is up.
sub _await_agent ($self)
{
	return $self->SUPER::_await_agent if !$self->{given}{POWER_ON};
	return wait_until(
		"$self->{name} has booted (see $self->{name}.agent among the results)",
		sub {
			return 1 if $self->_agent_greets;
			$self->_disconnect;
			sleep 1;
			$self->_connect;
			return 0;
		});
}

sub _launch ($self, $socket)
{
	return Nvwal::Lab::Process->new(
		command => [ 'sh', '-c', $self->{given}{COMMAND} ],
		directory => '.',
		log => $self->{own_log},
		channel => $socket,
		signal => 'TERM');
}

sub _path ($self) { return "$self->{given}{PREFIX}/bin:/usr/sbin:/usr/bin:/sbin:/bin"; }

# nvwalctl refuses a device that a server holds, or that holds anything but a ring.
sub _set_up ($self)
{
	my $given = $self->{given};
	return $self->start('mkdir -p ' . $self->tmpfs) if $self->{boots} > 1;

	my @own = map { "$_/$self->{own}" }
	  grep { defined } @$given{qw(DIRECTORY TMPFS FSDAX)};
	my @steps = (
		"rm -rf @own",
		"mkdir -p -m 700 @own",
		"mkdir $self->{disk} $self->{log_dir}",
		"sync -f @own");
	push @steps, "nvwalctl discard --force --nvwal-path=$given->{ERASE_DEVDAX}"
	  if $given->{ERASE_DEVDAX};
	return $self->start(join '; ', @steps);
}

# The agent closes its end once the servers are gone, which the next test needs.
sub _finish ($self)
{
	return if !$self->{process} || !defined $self->{agent_uid};
	eval { $self->_tidy_up; 1 } or carp "could not tidy up on $self->{name}: $@";
	return if !$self->{process};
	shutdown($self->{channel}, 1);
	$self->_has_news;
	return $self->_disconnect;
}

sub _tidy_up ($self)
{
	$self->link_up if $self->{link_is_down};
	for my $name (split /\n/, $self->run([ 'ls', $self->{log_dir} ])->{stdout})
	{
		my $text = $self->run([ 'cat', "$self->{log_dir}/$name" ])->{stdout};
		open(my $copy, '>', "$self->{results}/$name")
		  or croak "could not copy $name: $!";
		print {$copy} $text;
		close $copy or croak "could not copy $name: $!";
	}
	return;
}

1;
