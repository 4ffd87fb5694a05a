# The cluster 18/main of a Nvwal::Debian::Host, as a Nvwal::Node that can only be
# asked: starting and configuring it is left to the manual's commands.

package Nvwal::Debian::Node;

use v5.36;

use parent 'Nvwal::Node';

use Nvwal::Debian qw($DEBIAN_BIN);

# Arguments: host, and login, the part of a connection string that lets a client in over the network.
sub new ($class, %args) { return bless {%args}, $class; }

sub host ($self) { return $self->{host}; }
sub name ($self) { return $self->{host}->name; }
sub connstr ($self) { return "host=${\$self->name} dbname=postgres $self->{login}"; }
sub data_dir ($self) { return '/var/lib/postgresql/18/main'; }
sub logfile ($self) { return '/var/log/postgresql/postgresql-18-main.log'; }
sub log_content ($self) { return $self->{host}->output([ 'cat', $self->logfile ]); }

# Through Debian's own client, socket and port
sub sql ($self, $sql)
{
	return $self->{host}->output(
		[ "$DEBIAN_BIN/psql", qw(-XAtq -v ON_ERROR_STOP=1 -h /var/run/postgresql -p 5432 -U postgres) ],
		stdin => $sql);
}

1;
