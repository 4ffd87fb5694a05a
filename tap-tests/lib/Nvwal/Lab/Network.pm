# The way from one host to another, on which chosen packets can be lost.
#
#   my $way = Nvwal::Lab::Network->new(from => $alpha, to => $beta);
#   $way->lose('rdma', 100);
#   $way->mend;
#
# The loss is silent, and the sending kernel's netem does it.  An RDMA adapter
# bypasses that, so there the only fault is to lose all: the link is taken down.

package Nvwal::Lab::Network;

use v5.36;

use Carp;
use JSON::PP qw(decode_json);

my $TCP = 'match ip protocol 6 0xff';
my $ROCE = 'match ip protocol 17 0xff match ip dport 4791 0xffff';

# InfiniBand's opcodes.  Connections are made and ended by datagrams.
my ($WRITE_FIRST, $WRITE_MIDDLE, $WRITE_LAST, $WRITE_ONLY, $DATAGRAM) =
  map { "$ROCE match u8 $_ 0xff at 28" } qw(0x06 0x07 0x08 0x0a 0x64);

my %FILTERS = (
	all => [ $TCP, $ROCE ],
	rdma => [$ROCE],
	class_104 => ["$ROCE match ip tos 104 0xfc"],
	writes => [ $WRITE_FIRST, $WRITE_MIDDLE, $WRITE_LAST, $WRITE_ONLY ],

	# A write of several packets then lands in part, and nothing after it does.
	ends_of_writes => [$WRITE_LAST],

	# An RDMA connection then works, but the peer never hears that it has ended.
	farewells => [ $TCP, $DATAGRAM ]);

my %faulty;

# A real machine outlasts a test that fails.
END
{
	local $? = 0;
	eval { $_->mend; 1 } or carp $@ for values %faulty;
}

# Arguments: from and to.  A host can be the "from" of one faulty way at a time.
sub new ($class, %args)
{
	return bless {%args}, $class;
}

# Can chosen packets between these hosts be lost?
sub is_in_software (@hosts)
{
	return !grep { $_->rdma_device !~ /^rxe/ } @hosts;
}

# Starts to lose a percentage, by default all, of one kind of packet.
sub lose ($self, $kind, $percent = undef)
{
	my $filters = $FILTERS{$kind} // croak "no packets are called \"$kind\"";
	my $device = 'dev ' . $self->{from}->interface;
	$faulty{$self} = $self;
	if (!is_in_software($self->{from}))
	{
		croak 'an adapter can only lose all' if $kind ne 'all' || defined $percent;
		return $self->{from}->link_down;
	}

	my $target = 'match ip dst ' . $self->{to}->address;
	my @commands = (
		"qdisc replace $device root handle 1: prio bands 2 priomap" . ' 0' x 16,
		"qdisc add $device parent 1:2 netem loss " . ($percent // 100) . '%',
		map { "filter add $device parent 1: protocol ip u32 $target $_ flowid 1:2" }
		  @$filters);
	return $self->_tc(@commands);
}

sub _tc ($self, @commands)
{
	$self->{from}->output(
		[qw(tc -batch -)],
		root => 1,
		stdin => join('', map { "$_\n" } @commands));
	return;
}

# Starts to count one kind of packet, and loses none.
sub watch ($self, $kind)
{
	return $self->lose($kind, 0);
}

# How many packets of that kind have been lost, and how many have passed.
sub lost ($self) { return $self->_counters->{drops}; }
sub passed ($self) { return $self->_counters->{packets}; }

sub _counters ($self)
{
	my $queues = $self->{from}
	  ->output([ qw(tc -s -json qdisc show dev), $self->{from}->interface ]);
	return (grep { $_->{kind} eq 'netem' } @{ decode_json($queues) })[0];
}

# While the root of its queues is exchanged, an interface refuses packets, and the
# Soft-RoCE of newer kernels ends a connection for that.  So a guest keeps the root
# that guest-setup gave it.  A real machine is left as it was found.
sub mend ($self)
{
	my $device = 'dev ' . $self->{from}->interface;

	delete $faulty{$self};
	return $self->{from}->link_up if !is_in_software($self->{from});
	return $self->_tc("qdisc del $device root") if !$self->{from}->isa('Nvwal::Lab::Guest');
	return $self->_tc("filter del $device parent 1:", "qdisc del $device parent 1:2");
}

1;
