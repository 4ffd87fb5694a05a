# Debian's postgresql@.service and the example units under systemd, set up by the
# manual's commands.  Boots are dear, so this is one story in four of them.

use v5.36;
use warnings FATAL => 'all';

use JSON::PP qw(decode_json);
use Nvwal::Lab;
use Nvwal::Lab::SystemdGuest;
use Nvwal::Manual qw(code_blocks);
use Nvwal::Wait qw(wait_until);
use Test::More;

my $DEBIAN_SERVER = '/usr/lib/postgresql/18/bin/postgres';
my $NVWAL_SERVER = '/usr/lib/nvwal/bin/postgres';

sub debian_cluster ($name, $port, $medium)
{
	return {
		name => $name,
		unit => "postgresql\@18-$name",
		data => "/var/lib/postgresql/18/$name",
		socket => '/var/run/postgresql',
		port => $port,
		medium => $medium
	};
}

my $dax = debian_cluster('main', 5432, 'devdax');
my $memory = debian_cluster('memory', 5433, 'memory');
my $own = { unit => 'nvwal', data => '/var/lib/nvwal/main', socket => '/tmp', port => 5434, medium => 'memory' };
my @servers = ($dax, $memory, $own);

my ($guest) = Nvwal::Lab::emulated_guests({ name => 'guest', class => 'Nvwal::Lab::SystemdGuest' });
my $namespace;

sub as_root ($command) { return $guest->output($command, root => 1); }

# Runs the manual's blocks, for this server, and with a ring that fits the guest.
sub follow ($server, @blocks)
{
	my $script = join '', @blocks;

	$script =~ s/\b1GB\b/32MB/g;
	$script =~ s{\b(18[ /-])main\b}{$1$server->{name}}g;
	$script =~ s/\bpsql /psql -p $server->{port} /g;

	my $editor = "sed -i s/00000000-[-0]*/$namespace->{uuid}/";
	my $printed = as_root([ 'env', "SUDO_EDITOR=$editor", qw(bash -eo pipefail -c), "exec 2>&1\n$script" ]);

	unlike($printed, qr/Permission denied/, "the manual's steps work for $server->{unit}, with no complaint");
	return $printed;
}

# A new session costs a guest far more than a query, so one is kept until it fails.
sub sql ($server, $sql)
{
	my @psql = ('/usr/lib/postgresql/18/bin/psql', qw(-XAtq -v ON_ERROR_STOP=1),
		-h => $server->{socket}, -p => $server->{port});
	my ($rows) = $guest->converse(\@psql, "$sql;\n\\echo end\n", 'end');

	return $rows // $guest->output(\@psql, stdin => $sql);
}

sub commit ($server)
{
	sql($server, 'CREATE TABLE IF NOT EXISTS commits (id int)');
	sql($server, 'INSERT INTO commits VALUES (' . ++$server->{commits} . ')') for 1 .. 20;
	return;
}

sub has_every_commit ($server)
{
	return is(sql($server, 'SELECT id FROM commits ORDER BY id'),
		join("\n", 1 .. $server->{commits}), "$server->{unit} has every commit");
}

sub property ($server, $name) { return as_root("systemctl show --value -p $name $server->{unit}"); }
sub postmaster ($server) { return as_root("head -n 1 $server->{data}/postmaster.pid"); }

# Without a medium, it is to be Debian's server.
sub runs ($server)
{
	my $pid = postmaster($server);

	is(as_root("systemctl show -p MainPID,ActiveState $server->{unit} | sort; readlink /proc/$pid/exe"),
		join("\n", 'ActiveState=active', "MainPID=$pid", $server->{medium} ? $NVWAL_SERVER : $DEBIAN_SERVER),
		"$server->{unit} runs its server");
	is(sql($server, 'SELECT medium FROM pg_stat_nvwal'), $server->{medium}, "on $server->{medium}")
	  if $server->{medium};
	return;
}

sub locks_any_amount ($server)
{
	return like(as_root('cat /proc/' . postmaster($server) . '/limits'),
		qr/^Max locked memory +unlimited/m, "$server->{unit} may lock any amount of memory");
}

sub reloads ($server, $command)
{
	my $value = ++$server->{reloads} . '0MB';

	sql($server, "ALTER SYSTEM SET work_mem = '$value'");
	as_root($command);
	return ok(wait_until("$command takes effect", sub { sql($server, 'SHOW work_mem') eq $value }), $command);
}

# The drainer is stopped first, so that only the ring has the commits.
sub commit_undrained ($server)
{
	my $drainer = sql($server, "SELECT pid FROM pg_stat_activity WHERE backend_type LIKE '%drainer%'");

	wait_until(
		'the drainer is stopped between drains',
		sub {
			as_root("kill -CONT $drainer; kill -STOP $drainer");
			sql($server, "SELECT wait_event_type = 'Activity' FROM pg_stat_activity WHERE pid = $drainer") eq 't';
		});
	commit($server);
	return is(sql($server, 'SELECT durable > drained FROM pg_stat_nvwal'), 't', "$server->{unit} has undrained commits");
}

sub waits_for_device ($server)
{
	as_root("systemctl stop $server->{unit}; ndctl disable-namespace $namespace->{dev}");
	wait_until('systemd misses the device', sub { property({ unit => '/dev/nvwal/main' }, 'ActiveState') eq 'inactive' });
	like(as_root("systemctl start --no-block $server->{unit}; systemctl list-jobs"),
		qr/\Q$server->{unit}\E\.service +start +waiting/, "$server->{unit} waits for its device");

	# The second command only waits for the job that is queued.
	as_root("ndctl enable-namespace $namespace->{dev}; systemctl start $server->{unit}");
	return runs($server);
}

sub boot
{
	$guest->boot;
	is(as_root('systemctl --failed --no-legend'), '', 'no unit has failed');
	runs($_) for @servers;
	has_every_commit($_) for @servers;
	return;
}

# The markers are looked for while the guest is off.
sub reboot
{
	commit($_) for @servers;
	$guest->shut_down;
	for my $server (@servers)
	{
		open(my $pipe, '-|', 'sh', '-c', 'debugfs -R "ls $1/pg_wal" "$0" 2>&1', $guest->disk_image, $server->{data})
		  or die "could not run debugfs: $!";
		my $files = join '', <$pipe>;
		close $pipe;
		like($files, qr/\A(?!.*nvwal_marker).*archive_status/s, "$server->{unit} has left no WAL in a ring");
	}
	return boot();
}

# The step that makes a cluster is left to make-disk.pl.
my ($give_device, undef, @start_on_device) = code_blocks('install.md', 'As a service');
my ($make_folder, undef, $start_in_memory) = code_blocks('install.md', 'On a memory ring');

note "Debian's clusters move to nvwal";
is(as_root('cat /proc/1/comm'), 'systemd', 'systemd is process 1');
my $listed = as_root('pg_lsclusters');
{
	commit($_) for $dax, $memory;
	$namespace = decode_json(as_root('ndctl create-namespace -f --reconfig=namespace0.0 --mode=devdax --map=mem --align=2M'));
	follow($dax, $give_device, map { code_blocks('debian.md', $_) } 'On a DAX device', 'Moving to nvwal');
	as_root('install -D /usr/share/doc/nvwal/examples/debian/nvwal-memory.conf '
		  . "/etc/systemd/system/$memory->{unit}.service.d/nvwal.conf; systemctl daemon-reload");
	follow($memory, map { code_blocks('debian.md', $_) } 'In ordinary memory', 'Moving to nvwal');

	for my $cluster ($dax, $memory)
	{
		runs($cluster);
		locks_any_amount($cluster);
		like(as_root("cat /var/log/postgresql/postgresql-18-$cluster->{name}.log"), qr/\A(?!.*Permission denied).*nvwal \d/s,
			'and has the same log, with no complaint');
	}
	is(as_root('pg_lsclusters'), $listed, 'pg_lsclusters shows no change');
}

note "systemctl and Debian's tools agree";
{
	reloads($dax, 'systemctl reload postgresql');
	reloads($memory, 'pg_ctlcluster 18 memory reload');

	my $before = postmaster($memory);
	as_root('pg_ctlcluster 18 memory restart');
	isnt(postmaster($memory), $before, 'pg_ctlcluster restarts a server');
	runs($memory);

	as_root("systemctl stop $dax->{unit}");
	like(as_root('pg_lsclusters 18 main'), qr/ 5432 +down /, 'pg_lsclusters sees a stop');
	is(property($dax, 'ActiveState'), 'inactive', 'which is no failure');
	waits_for_device($dax);
}

note 'nvwal-memory.service';
{
	follow($own, $make_folder, $start_in_memory);
	runs($own);
	locks_any_amount($own);
	reloads($own, 'systemctl reload nvwal');

	commit($own);
	as_root('systemd-tmpfiles --create --clean --remove nvwal-tmpfiles.conf; kill -KILL ' . postmaster($own));
	wait_until('systemd restarts the server',
		sub { property($own, 'NRestarts,ActiveState') =~ /\A(1\nactive|active\n1)\z/ });
	runs($own);
	has_every_commit($own);

	my @pg_ctl = ('/usr/lib/nvwal/bin/pg_ctl', -D => $own->{data});
	$guest->output([ @pg_ctl, 'stop' ]);
	wait_until('systemd sees the stop', sub { property($own, 'ActiveState') =~ /inactive|failed/ });
	is(property($own, 'ActiveState'), 'inactive', 'a stop by pg_ctl is no failure');

	$guest->output([ @pg_ctl, qw(start -l /dev/null) ]);
	isnt($guest->run('systemctl start nvwal', root => 1)->{status}, 0, 'the unit does not start beside a server');
	is(property($own, 'ActiveState'), 'failed', 'or try again');
	is($guest->run([ @pg_ctl, 'stop' ])->{status}, 0, "and spares that server's postmaster.pid");
	as_root('systemctl start nvwal');
}

note 'A reboot';
reboot();

note 'A power cut';
commit($_) for $memory, $own;
commit_undrained($dax);
$guest->power_cut;
boot();

note 'Back to stock';
{
	follow($dax, map { code_blocks('debian.md', $_) } 'Going back to stock', 'Freeing a DAX device');
	delete $dax->{medium};
	is(as_root('pg_lsclusters'), $listed, 'pg_lsclusters shows no change');
	unlike(property($dax, 'Requires,After'), qr/nvwal/, 'the unit no longer needs the device');
}

note 'nvwal.service, on the device that is now free';
{
	sql($own, "ALTER SYSTEM SET $_") for "nvwal_path = '/dev/nvwal/main'", "nvwal_size = '32MB'", 'nvwal_memory = off';
	as_root('systemctl disable --now nvwal');
	$own->{medium} = 'devdax';
	like(follow($own, @start_on_device), qr/^devdax\z/m, "the manual's query says that it has worked");
	locks_any_amount($own);
	waits_for_device($own);
}

note 'Another reboot, without the cluster that has not changed';
as_root('echo manual >/etc/postgresql/18/memory/start.conf');
@servers = ($dax, $own);
reboot();

done_testing();
