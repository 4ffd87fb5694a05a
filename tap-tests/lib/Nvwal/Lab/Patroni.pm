package Nvwal::Lab::Patroni;

# A Nvwal::Lab::Node that Patroni runs, on a host of its own.
#
# Patroni merges the files of a directory.  One is the example, unchanged; the
# other has only what differs between hosts: the name, addresses and paths.

use v5.36;
use warnings FATAL => 'all';
use parent 'Nvwal::Lab::Node';

use Cwd qw(abs_path);
use File::Basename qw(dirname);
use File::Copy qw(copy);
use File::Path qw(remove_tree);
use HTTP::Tiny;
use JSON::PP qw(decode_json encode_json);
use Nvwal::Lab::Local;
use Nvwal::Wait ();
use PostgreSQL::Test::Cluster ();
use PostgreSQL::Test::Utils qw(append_to_file slurp_file);

my $EXAMPLE = 'tools/examples/patroni';
my $PASSWORD = 'open:sesame';

# A killed server leaves nothing outside its directory.
my $SMALL_SERVER = <<'END';
shared_buffers = 16MB
dynamic_shared_memory_type = mmap
unix_socket_directories = ''
END

# $etcd is its HOST:PORT.  With the option "memory" it has the examples for a memory ring.
# With "stock" it runs stock PostgreSQL until adopt(), and like Debian's clusters keeps its
# configuration outside its data directory.
sub new ($class, $name, $etcd, %options)
{
	my $self = $class->SUPER::new(
		%options,
		name => $name,
		host => Nvwal::Lab::Local->new($name),
		port => PostgreSQL::Test::Cluster::get_free_port(),
		api => '127.0.0.1:' . PostgreSQL::Test::Cluster::get_free_port());

	mkdir $self->_configuration;
	$self->_write_patroni_files($etcd);
	$self->_write_host_file;
	$self->_write_stock_files if $self->{stock};
	return $self;
}

sub connstr ($self) { return $self->SUPER::connstr . " password=$PASSWORD"; }

sub ring ($self) { return $self->{memory} ? $self->host->tmpfs . "/$self->{name}/main" : $self->SUPER::ring; }

sub _configuration ($self) { return $self->host->disk . '/etc'; }

sub _host_file ($self) { return $self->_configuration . '/nvwal.conf'; }

sub _pre_promote ($self)
{
	my ($command) = slurp_file("$EXAMPLE/config.yml") =~ /^  pre_promote: (.*)/m;

	return $command =~ s{/usr/lib/nvwal}{$ENV{NVWAL_INSTALL}}r =~ s{/var/lib/nvwal/main}{$self->data_dir}er;
}

sub _write_patroni_files ($self, $etcd)
{
	my $address = "127.0.0.1:$self->{port}";
	my %host = (
		name => $self->name,
		restapi => { listen => $self->{api}, connect_address => $self->{api} },
		etcd3 => { hosts => $etcd },
		watchdog => { mode => 'off' },
		postgresql => {
			listen => $address,
			connect_address => $address,
			bin_dir => "$ENV{NVWAL_INSTALL}/bin",
			data_dir => $self->data_dir,
			pgpass => $self->host->disk . '/pgpass',
			custom_conf => $self->_host_file,
			pre_promote => $self->_pre_promote,
			nvwal => { 'nvwal-settings' => $self->_host_file },
		});

	copy("$EXAMPLE/config.yml", $self->_configuration . '/1-example.yml')
	  or die "could not copy the example: $!";
	append_to_file($self->_configuration . '/2-host.yml', encode_json(\%host));
	return;
}

sub _stock_file ($self) { return $self->_configuration . '/4-stock.yml'; }

# A null takes a key of the earlier files away.
sub _write_stock_files ($self)
{
	my $directory = $self->host->disk . '/postgresql';
	my %stock = (
		bin_dir => "$ENV{NVWAL_STOCK}/bin",
		map { $_ => undef } qw(custom_conf pre_promote create_replica_methods nvwal));

	mkdir $directory or die "could not create $directory: $!";
	append_to_file("$directory/postgresql.conf", $SMALL_SERVER);
	append_to_file($self->_configuration . '/3-layout.yml', encode_json({ postgresql => { config_dir => $directory } }));
	append_to_file($self->_stock_file, encode_json({ postgresql => \%stock }));
	return;
}

# Gives a stock node the example's configuration, for Patroni's next start.
sub adopt ($self)
{
	unlink $self->_stock_file or die "$self->{name} is not a stock node";
	$self->{stock} = 0;
	return $self;
}

sub _write_host_file ($self)
{
	my ($example, $medium) =
	  $self->{memory} ? ('nvwal-memory.conf', '') : ('nvwal.conf', 'nvwal_emulate = on');

	append_to_file($self->_host_file, slurp_file("$EXAMPLE/$example") . <<"END");
nvwal_path = '${\$self->ring}'
nvwal_size = 4MB
$medium
$SMALL_SERVER
END
	return;
}

# For the next start or reload.
sub configure ($self, %settings)
{
	append_to_file($self->_host_file, "$_ = '$settings{$_}'\n") for sort keys %settings;
	return $self;
}

sub _command ($self, @command)
{
	return [
		'env', (map { "PATRONI_${_}_PASSWORD=$PASSWORD" } qw(SUPERUSER REPLICATION RESTAPI)),
		@command
	];
}

# Patroni's log and the server's are one file.
sub start ($self)
{
	my $program = $self->{memory} && !$self->{stock} ? abs_path("$EXAMPLE/nvwal-start-patroni") : 'patroni';

	return $self->host->start(
		$self->_command(
			'sh', '-c', 'exec "$0" "$1" >>"$2" 2>&1',
			$program, $self->_configuration, $self->logfile));
}

# The first half of a reboot.  Returns how many bytes of WAL were only in the ring.
sub lose_memory ($self)
{
	$self->host->power_cut;
	$self->host->boot;

	my $status = $self->host->run([ qw(nvwalctl status --json -D), $self->data_dir ]);
	remove_tree(dirname($self->ring)) or die 'there was no ring to remove';
	return decode_json($status->{stdout})->{ring}{undrained_bytes};
}

sub is_exposed ($self) { return slurp_file($self->marker) =~ /^EXPOSED: yes$/m; }

sub times_cloned ($self)
{
	return scalar(() = $self->log_content =~ /replica has been created using nvwal$/mg);
}

# Patroni keeps trying to start the server meanwhile, and for those moments this is refused.
sub discard_ring ($self)
{
	return Nvwal::Wait::wait_until('the ring is given up',
		sub { !$self->host->run([ qw(nvwalctl discard --force -D), $self->data_dir ])->{status} });
}

# A host collects its dead processes only when it runs a command, and Patroni waits
# for a stopped server's to go.
sub reap ($self) { return $self->host->run(['true']); }

sub patronictl ($self, @arguments)
{
	return $self->host->output(
		$self->_command('patronictl', '-c', $self->_configuration, @arguments));
}

# Each member's role, by name, as this node's Patroni sees those that run.
sub roles ($self)
{
	my $reply = HTTP::Tiny->new(proxy => undef, http_proxy => undef)
	  ->get("http://$self->{api}/cluster");

	return {} if !$reply->{success};
	return {
		map { $_->{name} => $_->{role} }
		grep { $_->{state} =~ /^(running|streaming)$/ }
		  decode_json($reply->{content})->{members}->@*
	};
}

1;
