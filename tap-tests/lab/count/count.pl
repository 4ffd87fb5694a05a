#!/usr/bin/perl
# Print what a synchronous commit over RDMA costs the walsender and the
# walreceiver, by the kernel's counts, with TCP for comparison.  docs/rdma.md
# explains the columns.

use v5.36;

use File::Basename qw(dirname);
use File::Temp qw(tempdir);
use List::Util qw(sum0);

use Nvwal::Lab;
use Nvwal::Lab::Rdma qw(new_primary new_standby method_settings METHODS);

my $COMMITS = 500;
my @POLL_LIMITS = (0, 10_000);
my $MARK = 'count this copy';
my $TRACING = '/sys/kernel/tracing';
my $EVENT = "$TRACING/events/raw_syscalls/sys_enter";
my $PROBE = "$TRACING/events/uprobes/from_buffers";

my @COLUMNS = qw(calls write yield epoll read other sleeps preempted copies);
my %COLUMN_OF_CALL = (
	0 => 'read',
	1 => 'write',
	24 => 'yield',
	124 => 'copies',    # see copies.c
	232 => 'epoll');

# Guests see the host's files.
my $preload = tempdir(CLEANUP => 1) . '/copies.so';
system(qw(cc -O2 -fno-builtin -shared -fPIC),
	qq{-DMARK="$MARK"}, '-o', $preload, dirname(__FILE__) . '/copies.c') == 0
  or die "could not compile copies.c\n";

sub start_counted ($node)
{
	return $node->host->output(
		[ 'env', "LD_PRELOAD=$preload", qw(pg_ctl start -D), $node->data_dir, -l => $node->logfile ]);
}

# A process's totals so far, by column.
sub totals ($host, $pid)
{
	my $text = $host->output("cat $EVENT/hist $PROBE/hist /proc/$pid/status", root => 1);
	my %total = map { $_ => 0 } @COLUMNS;

	die "the kernel has dropped counts\n" if $text =~ /Dropped: [1-9]/;
	while ($text =~ /common_pid: +$pid, id: +(\d+) \} hitcount: +(\d+)/g)
	{
		$total{ $COLUMN_OF_CALL{$1} // 'other' } += $2;
	}
	$total{copies} += $1 if $text =~ /common_pid: +$pid \} hitcount: +(\d+)/;
	$total{calls} = sum0 @total{qw(write yield epoll read other)};
	($total{sleeps}) = $text =~ /^voluntary_ctxt_switches:\s+(\d+)/m;
	($total{preempted}) = $text =~ /^nonvoluntary_ctxt_switches:\s+(\d+)/m;
	return \%total;
}

my ($alpha, $beta) = Nvwal::Lab::emulated_guests(qw(alpha beta));
my $primary = new_primary($alpha);
my $standby = new_standby($beta, $primary);
$primary->stop;
start_counted($primary);

sub commit ($count)
{
	return $primary->sql("DO \$\$BEGIN FOR n IN 1 .. $count LOOP"
		  . " PERFORM pg_logical_emit_message(true, 'lab', '$MARK'); COMMIT; END LOOP; END\$\$");
}

sub count ($method, $limit)
{
	my @ends = (
		[ walsender => $alpha, $primary->connection('send')->{pid} ],
		[ walreceiver => $beta, $standby->connection('receive')->{pid} ]);

	$_->configure(nvwal_poll_limit => $limit)->reload for $primary, $standby;

	# The emulator is slow the first time that it meets any code.
	commit(50);
	my @before = map { totals(@$_[ 1, 2 ]) } @ends;
	commit($COMMITS);
	for my $end (@ends)
	{
		my ($start, $finish) = (shift @before, totals(@$end[ 1, 2 ]));
		say join ' | ', $method, $limit, $end->[0],
		  map { sprintf '%.2f', ($finish->{$_} - $start->{$_}) / $COMMITS } @COLUMNS;
	}
	return;
}

# The compiler inlines the copy in WALReadFromBuffers(), so that has a probe of its own.
my $postgres = "$ENV{NVWAL_INSTALL}/bin/postgres";
my ($offset) = qx(objdump -F --disassemble=WALReadFromBuffers $postgres) =~
  /<WALReadFromBuffers\S*> \(File Offset: (\w+)\):/
  or die "could not find WALReadFromBuffers()\n";
$_->output(<<"END", root => 1) for $alpha, $beta;
mount -t tracefs tracefs $TRACING
echo 'r:from_buffers $postgres:$offset bytes=\$retval' >$TRACING/uprobe_events
echo 'hist:keys=common_pid if bytes > 0' >$PROBE/trigger
echo 'hist:keys=common_pid,id:size=32768' >$EVENT/trigger
END

STDOUT->autoflush(1);
say join ' | ', qw(method limit process), @COLUMNS;
for my $method (METHODS, 'tcp')
{
	$standby->configure($method eq 'tcp' ? (nvwal_transport => 'tcp') : method_settings($method));
	start_counted($standby);
	$primary->make_synchronous($standby);
	count($method, $_) for @POLL_LIMITS;
	$standby->stop;
}
