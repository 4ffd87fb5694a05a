# What the tests in tap-tests/debian/ share.  They run as root, on a system with
# Debian's PostgreSQL 18 and our package.  A cluster is named as in "18/main".

package Nvwal::Debian;

use v5.36;

use Carp;
use Exporter 'import';
use File::Temp;
use IPC::Run;

our @EXPORT_OK = qw($DEBIAN_BIN $NVWAL_BIN adopt as_postgres create_cluster output run sql);

our $DEBIAN_BIN = '/usr/lib/postgresql/18/bin';
our $NVWAL_BIN = '/usr/lib/nvwal/bin';

# A command is a list, or a string for the shell.
sub _words ($command) { return ref $command ? @$command : (qw(bash -eo pipefail -c), $command); }

sub as_postgres ($command) { return [ qw(runuser -u postgres --), _words($command) ]; }

# Returns { status, stdout, stderr }.
sub run ($command, $input = '')
{
	my %result;

	# A pipe would break if the command ended before it had read its input.
	my $file = File::Temp::tempfile();
	print {$file} $input;
	seek($file, 0, 0) or croak "could not write a temporary file: $!";
	IPC::Run::run([ _words($command) ], '<', $file, '>', \$result{stdout}, '2>', \$result{stderr});
	return { %result, status => $? & 127 ? 128 + ($? & 127) : $? >> 8 };
}

# The output of a command that must succeed.
sub output ($command, $input = '')
{
	my $result = run($command, $input);
	croak "\"@{[ _words($command) ]}\" failed: $result->{stdout}$result->{stderr}" if $result->{status};
	return $result->{stdout} =~ s/\n\z//r;
}

sub sql ($cluster, $statements, $database = 'postgres')
{
	return output(as_postgres([ 'psql', "--cluster=$cluster", qw(-XqAt -v ON_ERROR_STOP=1), $database ]),
		$statements);
}

# Makes and starts a cluster of Debian's own, with these settings.
sub create_cluster ($cluster, %settings)
{
	output(
		[
			'pg_createcluster', '--start', (map { ('-o', "$_=$settings{$_}") } sort keys %settings),
			split('/', $cluster), qw(-- --no-sync)
		]);
	return $cluster;
}

# Moves it to nvwal, on a memory ring, as docs/debian.md does.
sub adopt ($cluster)
{
	my ($version, $name) = split '/', $cluster;
	output(<<"END");
pg_ctlcluster $version $name stop
pg_conftool $version $name pg_ctl.conf set -- pg_ctl_options '-p $NVWAL_BIN/postgres'
printf '%s\\n' "nvwal_path = '/run/postgresql/$version-$name.ring'" 'nvwal_size = 16MB' 'nvwal_memory = on' \\
	>/etc/postgresql/$cluster/conf.d/nvwal.conf
pg_ctlcluster $version $name start
END
	return;
}

1;
