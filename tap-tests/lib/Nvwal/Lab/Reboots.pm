# Reboots of servers on memory rings, under load, and what must hold after each.
#
#   my $pair = Nvwal::Lab::Reboots->new(primary => ..., standby => ..., clients => $host);
#   $pair->standby_reboots;
#
# Each story but both_reboot ends with the pair running, though its nodes may have
# swapped roles.  The clients' host must keep its power.

package Nvwal::Lab::Reboots;

use v5.36;

use Exporter 'import';
use JSON::PP qw(decode_json);
use Test::More;

use Nvwal::Lab;
use Nvwal::Lab::Faults qw(PATIENT set end_load holds_ok);
use Nvwal::Lab::Rdma qw(new_primary new_standby method_settings MEMORY);
use Nvwal::Wait qw(wait_until);

our @EXPORT_OK = qw(FORGETFUL);

my $GONE = qr/memory ring .* has gone, and may have held acknowledged commits/;

# With so long an interval, a reboot really takes acknowledged commits with it.
sub FORGETFUL { return PATIENT, nvwal_drain_interval => '10s', wal_keep_size => '64MB'; }

sub new ($class, %args)
{
	return bless {%args}, $class;
}

# Two guests on memory rings, whichever of which follows does so by that method.
sub on_new_guests ($class, $method)
{
	my ($alpha, $beta, $gamma) = Nvwal::Lab::emulated_guests(qw(alpha beta gamma));
	my @settings = (MEMORY, FORGETFUL, method_settings($method), nvwal_transport => 'rdma');
	my $primary = new_primary($alpha, @settings);

	return $class->new(
		primary => $primary,
		standby => new_standby($beta, $primary, @settings)->start,
		clients => $gamma,
		method => $method);
}

sub nodes ($self) { return $self->@{qw(primary standby)}; }

# Starts a load whose commits wait for the standby.
sub load ($self)
{
	my ($primary, $standby) = $self->nodes;

	$standby->wait_until('count(*) = 1 FROM pg_stat_nvwal_connections');
	is($standby->connection('receive')->{rdma_method}, $self->{method}, $standby->name . " follows by $self->{method}");
	$primary->make_synchronous($standby);
	my $load = $primary->start_load(from => $self->{clients}, clients => 2, row_bytes => 16);
	$load->wait_for_commits(30);

	# This drains, so that a reboot has commits to keep as well as to lose.
	$primary->wal_position;
	$load->wait_for_commits(20 + $load->held_by($primary));
	return $load;
}

sub _marker_is_exposed ($node)
{
	return $node->host->output([ 'cat', $node->marker ]) =~ /^EXPOSED: yes$/m;
}

# A guest that the host neglects looks lost to its peer, which then drains and is
# safe.  Only the drainer does that, so it is stopped at a moment of risk, and
# when it holds no lock.
sub hold_at_risk ($node)
{
	my $drainer = $node->sql("SELECT pid FROM pg_stat_activity WHERE backend_type = 'nvwal drainer'");
	my $at_risk = 'exposed AND at_risk_bytes > 0'
	  . " AND (SELECT wait_event = 'NvwalDrainerMain' FROM pg_stat_activity WHERE pid = $drainer)";

	return wait_until(
		$node->name . ' has acknowledged commits on no disk of its own',
		sub {
			$node->signal(STOP => $drainer);
			return 1 if $node->stat_nvwal($at_risk) eq 't' && _marker_is_exposed($node);
			$node->signal(CONT => $drainer);
			return 0;
		});
}

sub _await_safety ($node)
{
	return wait_until($node->name . ' is no longer exposed', sub { !_marker_is_exposed($node) });
}

# A host without power closes no connection, and these servers are PATIENT.
sub _end_stream ($node)
{
	set($node, wal_sender_timeout => '1s', wal_receiver_timeout => '1s');
	$node->wait_until('count(*) = 0 FROM pg_stat_nvwal_connections');
	return set($node, PATIENT);
}

sub _ctl ($node, $command, @options)
{
	return $node->host->run([ 'nvwalctl', $command, -D => $node->data_dir, @options ]);
}

sub _ctl_ok ($name, @command)
{
	my $result = _ctl(@command);

	is($result->{status}, 0, $name) or diag $result->{stdout}, $result->{stderr};
	return $result->{stdout};
}

sub _refuses_to_lead ($node, $name)
{
	my $result = $node->host->run([ qw(postgres -D), $node->data_dir ]);

	return like($result->{stderr}, qr/FATAL: +$GONE.*nvwal_drain_interval.*"nvwalctl rejoin".*"nvwalctl refill"/s, $name);
}

# The standby is running, and has reached no primary since its reboot.
sub _has_forgotten ($standby, $when)
{
	is($standby->stat_nvwal('forgotten, may_lead'), 't|f', "$when: the standby starts, and knows that it has forgotten");
	return like(
		$standby->host->run([ qw(pg_ctl promote -D), $standby->data_dir ])->{stderr},
		qr/cannot promote a standby that may lack acknowledged commits/,
		"$when: it cannot be promoted");
}

sub _catches_up ($standby, $load, $when)
{
	$standby->wait_until('may_lead AND NOT forgotten FROM pg_stat_nvwal');
	return holds_ok($load, "$when, caught up", $standby);
}

sub _reboot_primary ($self)
{
	my $primary = $self->{primary};
	my $load = $self->load;

	hold_at_risk($primary);
	$primary->host->power_cut;
	$primary->host->boot;
	_refuses_to_lead($primary, 'after a reboot the primary refuses to lead, and names both ways on');
	return $load;
}

# The standby is promoted, and the primary, which is not running, comes to follow it.
sub fail_over ($self, $load, $when)
{
	my ($old, $new) = $self->nodes;

	$new->promote;
	holds_ok($load, "$when, promoted", $new);
	set($new, synchronous_standby_names => '');
	_ctl_ok("$when: the old primary rejoins", $old, 'rejoin', '--from=' . $new->connstr . ' application_name=' . $old->name);
	$old->start;
	$self->@{qw(primary standby)} = ($new, $old);
	return _catches_up($old, $load, $when);
}

sub primary_is_refilled ($self)
{
	my ($primary, $standby) = $self->nodes;
	my $load = $self->_reboot_primary;
	my $report = _ctl_ok('it is refilled from the standby',
		$primary, 'refill', '--json', '--from=' . $standby->connstr, '--name=' . $standby->name);

	cmp_ok(decode_json($report)->{bytes}, '>', 0, 'with WAL that it lacked');
	_end_stream($standby);
	$primary->start;
	return holds_ok($load, 'refilled', $primary);
}

sub primary_is_replaced ($self)
{
	return $self->fail_over($self->_reboot_primary, 'primary rebooted');
}

sub standby_reboots ($self)
{
	my ($primary, $standby) = $self->nodes;
	my $load = $self->load;

	hold_at_risk($standby);
	$standby->host->power_cut;
	end_load($primary);
	$standby->host->boot;
	_end_stream($primary);

	$standby->configure(primary_conninfo => '')->start;
	_has_forgotten($standby, 'standby rebooted');
	set($standby, primary_conninfo => $primary->connstr . ' application_name=' . $standby->name);
	return _catches_up($standby, $load, 'standby rebooted');
}

# The second loses its power as soon as it has noticed the loss of the first.
sub standby_then_primary ($self)
{
	my ($primary, $standby) = $self->nodes;
	my $when = 'standby, then primary';
	my $load = $self->load;

	hold_at_risk($standby);
	$standby->host->power_cut;
	_await_safety($primary);
	$primary->host->power_cut;
	Nvwal::Lab::Host::boot($primary->host, $standby->host);

	_has_forgotten($standby->start, $when);
	holds_ok($load, "$when, leading by itself", $primary->start);
	return _catches_up($standby, $load, $when);
}

sub primary_then_standby ($self)
{
	my ($primary, $standby) = $self->nodes;
	my $when = 'primary, then standby';
	my $load = $self->load;

	hold_at_risk($primary);
	$primary->host->power_cut;
	if ($self->{method} eq 'direct_write')
	{
		$standby->wait_until('drained >= pg_last_wal_receive_lsn() FROM pg_stat_nvwal');
		ok(_marker_is_exposed($standby), "$when: drained, it is exposed while its adapter may acknowledge");
		_end_stream($standby);
	}
	_await_safety($standby);
	$standby->host->power_cut;
	Nvwal::Lab::Host::boot($primary->host, $standby->host);

	is($standby->start->stat_nvwal('forgotten, may_lead'), 'f|t', "$when: the standby knows that it has forgotten nothing");
	return $self->fail_over($load, $when);
}

# Cuts the power of both under load, when these of them are at risk, and returns the load.
sub cut_both ($self, @at_risk)
{
	my @hosts = map { $_->host } $self->nodes;
	my $load = $self->load;

	hold_at_risk($_) for @at_risk;
	$_->power_cut for @hosts;
	Nvwal::Lab::Host::boot(@hosts);
	return $load;
}

sub both_reboot ($self)
{
	my ($primary, $standby) = $self->nodes;
	my $load = $self->cut_both($standby, $primary);

	_refuses_to_lead($primary, 'both at once: the primary says what may be lost');
	_has_forgotten($standby->start, 'both at once');
	is(_ctl($primary, 'refill', '--from=' . $standby->connstr, '--name=' . $standby->name)->{status},
		1, 'nor is it enough for a refill');
	_ctl_ok('the primary is told to go on', $primary, 'discard', '--force');
	$primary->start;

	my %held = map { $_ => 1 } $load->held_by($primary);
	is_deeply([ grep { /(\d+)\|(\d+)/ && $2 > 1 && !$held{ "$1|" . ($2 - 1) } } keys %held ],
		[], "it holds a prefix of each client's commits");
	cmp_ok(scalar keys %held, '>=', 30, 'with those that it had drained');
	return cmp_ok(scalar $load->lost_by($primary), '>', 0, 'and without the last');
}

# With either ring on pmem, a reboot of both loses nothing.
sub pmem_standby_survives_both ($self)
{
	my ($primary, $standby) = $self->nodes;
	my $load = $self->cut_both($primary);

	_refuses_to_lead($primary, 'both at once: the primary on a memory ring refuses to lead');
	$standby->start;
	return $self->fail_over($load, 'both at once, standby on pmem');
}

sub pmem_primary_survives_both ($self)
{
	my ($primary, $standby) = $self->nodes;
	my $when = 'both at once, primary on pmem';
	my $load = $self->cut_both($standby);

	_has_forgotten($standby->start, $when);
	holds_ok($load, $when, $primary->start);
	return _catches_up($standby, $load, $when);
}

1;
