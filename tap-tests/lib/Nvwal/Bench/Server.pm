# One contender's server, stock or nvwal.  Clients reach it by a Unix socket, and
# are nvwal's programs whatever the server is.  Only replication uses TCP.

package Nvwal::Bench::Server;

use v5.36;

use parent 'Nvwal::Lab::Node';

use Nvwal::Bench::Contenders qw(contender);

# The same for everyone.  No checkpoint or vacuum falls inside a run.
my %SETTINGS = (
	listen_addresses => '',
	shared_buffers => '256MB',
	min_wal_size => '1GB',
	max_wal_size => '4GB',
	checkpoint_timeout => '1h',
	autovacuum => 'off',
	log_line_prefix => '%n [%p] ');

# Optional arguments: label (in the results, if not the contender's name), role
# (to tell two servers of one label apart), ring_mb, devdax (true to put the ring
# on the site's device) and settings.
sub new ($class, $site, $contender, %args)
{
	my $label = $args{label} // $contender;
	my $name = join('_', $label, $args{role} // ()) =~ s/\W/_/gr;
	my $kind = contender($contender);

	return $class->SUPER::new(
		%$kind, %args,
		settings => { %{ $kind->{settings} // {} }, %{ $args{settings} // {} } },
		site => $site,
		contender => $contender,
		label => $label,
		name => $name,
		host => $site->host,
		port => $site->host->node(name => $name)->port,
		on_medium => $site->{ $kind->{in_memory} ? 'logs' : 'medium' } . "/$name");
}

sub label ($self) { return $self->{label}; }
sub site ($self) { return $self->{site}; }
sub has_ring ($self) { return $self->{ring}; }
sub ring ($self) { return $self->{devdax} ? $self->{site}{devdax} : $self->{on_medium}; }
sub ring_is_emulated ($self) { return !$self->{devdax} && $self->{site}{emulated}; }
sub program ($self, $name) { return "$self->{site}{ $self->{install} }/bin/$name"; }

sub connstr ($self)
{
	return "host='${\$self->host->disk}' port=$self->{port} user=postgres dbname=postgres";
}

sub replication_connstr ($self, $client)
{
	return "host=${\$self->host->address} port=$self->{port} user=postgres"
	  . " application_name=$client";
}

# Where the WAL goes, as initdb and the backup programs are told.
sub wal_options ($self)
{
	return "--waldir=$self->{on_medium}" if $self->{wal_on_medium};
	return if !$self->{ring};
	return "--nvwal-size=$self->{ring_mb}",
	  $self->{in_memory} ? ('--nvwal-path=' . $self->ring, '--nvwal-memory') : $self->ring_options;
}

sub create ($self)
{
	$self->host->output(
		[
			$self->program('initdb'),
			qw(--username=postgres --auth-local=trust --auth-host=reject),
			qw(--no-locale --encoding=UTF8 --no-sync),
			$self->wal_options, $self->data_dir
		]);
	$self->_apply_settings;

	# Or else the kernel would write the new cluster out during someone's run.
	$self->host->output([ qw(sync --file-system), $self->data_dir ]);
	return $self;
}

# Copies $source with this contender's own backup program, to be its standby.
sub copy ($self, $source, @options)
{
	$self->host->output(
		[
			$self->{ring}
			? $self->program('nvwal-basebackup')
			: ($self->program('pg_basebackup'), '--write-recovery-conf'),
			'--dbname=' . $source->replication_connstr($self->name),
			'--pgdata=' . $self->data_dir,
			'--checkpoint=fast', $self->wal_options, @options
		]);
	return $self;
}

sub start_following ($self, $source)
{
	$self->copy($source, qw(--no-manifest --create-slot), '--slot=' . $self->name);
	return $self->_apply_settings->start;
}

sub _apply_settings ($self)
{
	return $self->configure(
		%SETTINGS,
		port => $self->{port},
		unix_socket_directories => $self->host->disk,
		%{ $self->{settings} });
}

# Takes effect at the next start.
sub allow_replication ($self, $from)
{
	$self->configure(listen_addresses => $self->host->address);
	$self->host->output(
		[
			'sed', '-i',
			(map { ('-e', "1i host replication postgres $_/32 trust") }
				  $self->host->address, $from->host->address),
			$self->data_dir . '/pg_hba.conf'
		]);
	return $self;
}

# Runs a schema, in which "CREATE TABLE" makes this contender's kind of table.
sub define ($self, $schema)
{
	$schema =~ s/CREATE TABLE/CREATE UNLOGGED TABLE/g if $self->{unlogged};
	$self->sql($schema);
	return $self;
}

# From here on it recycles WAL segments, as a server in service does.
sub warm_up ($self, $megabytes)
{
	$self->sql("SELECT count(pg_logical_emit_message(true, '', repeat('x', 1 << 20))) "
		  . "FROM generate_series(1, $megabytes)");
	$self->settle;
	return $self;
}

# Has commits wait for $standby, which from now on counts as part of this server.
sub pair_with ($self, $standby)
{
	$self->make_synchronous($standby);
	return $self->set_standbys($standby);
}

# Says which standbys count as part of this server.
sub set_standbys ($self, @standbys)
{
	$self->{standbys} = \@standbys;
	return $self;
}

sub standbys ($self) { return @{ $self->{standbys} // [] }; }
sub with_standby ($self) { return $self, $self->standbys; }

# Sets synchronous_standby_names, and returns once every standby has $state.
sub wait_for_standbys_as ($self, $names, $state)
{
	my $count = () = $self->standbys;

	$self->configure(synchronous_standby_names => $names)->reload;
	$self->wait_until(
		"count(*) = $count FROM pg_stat_replication WHERE sync_state = '$state' AND state = 'streaming'");
	return $self->settle;
}

# Keeps this server's leftover work out of the next contender's run.
sub settle ($self, $tidy_up = '')
{
	$self->sql("$tidy_up; CHECKPOINT");
	for my $standby ($self->standbys)
	{
		$standby->catch_up_with($self);
		$standby->sql('CHECKPOINT');
	}
	return;
}

# A kernel may evict a file that has been idle for a minute, and whoever had lost
# the most would lose the round.  That goes for recycled segments too, where a write
# would have to allocate its pages.  A file that is gone, or not yet made, is no error.
sub fill_page_cache ($self)
{
	$self->host->run([ 'sh', '-c', 'cat "$0"/base/*/* "$0"/pg_wal/0* >/dev/null', $self->data_dir ]);
	return;
}

# It may be running, stopped or half made.
sub remove ($self)
{
	$self->host->run([ qw(pg_ctl stop --mode=immediate --pgdata), $self->data_dir ]);
	$self->host->output([ qw(rm -rf), $self->data_dir, $self->{on_medium} ]);
	return;
}

1;
