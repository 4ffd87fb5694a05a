package Nvwal::Test::Ctl;

# Running nvwalctl with --json, seeing whether it changed anything, and what must
# hold of every verdict on a ring, whichever program gives it.

use v5.36;
use warnings FATAL => 'all';

use Digest::SHA qw(sha1_hex);
use Exporter 'import';
use File::Find qw(find);
use IPC::Run;
use JSON::PP qw(decode_json);
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;

our @EXPORT_OK = qw(ctl refusal_like fingerprint refusal_is foretold);

# The command's JSON, which must be valid, with its exit status under "exit".
sub ctl (@words)
{
	note "nvwalctl @words";
	IPC::Run::run([ 'nvwalctl', '--json', @words ], '>' => \my $stdout, '2>' => \my $stderr);
	my $status = $? & 127 ? -1 : $? >> 8;

	note substr($stdout, 0, 2000), $stderr;
	return { %{ decode_json($stdout) }, exit => $status };
}

# Test that a result is a failure whose message, detail and hint match.
sub refusal_like ($result, $pattern, $name)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $text = join ' ', map { $result->{error}{$_} // '' } qw(message detail hint);

	return like($result->{exit} == 1 ? $text : "exit status $result->{exit}", $pattern, $name);
}

# A checksum of the names and contents of these files, and of all below them.
sub fingerprint (@paths)
{
	my @sums;

	find({ no_chdir => 1, wanted => sub { push @sums, $_ . (-f $_ ? sha1_hex(slurp_file($_)) : '') } },
		@paths);
	return sha1_hex(sort @sums);
}

# The steps that a hint may offer, from the one that keeps most to the one that keeps least.
my @STEPS = (
	qr/"nvwalctl drain"/,
	qr/drain --nvwal-path=PATH -o/,
	qr/nvwalctl refill/,
	qr/nvwalctl rejoin/,
	qr/nvwalctl discard|--nvwal-overwrite|remove the file|remove "[^"]*nvwal_marker"/);

sub saves_first ($text)
{
	my @places = map { $text =~ $_ ? $-[0] : () } @STEPS;

	return "@places" eq join ' ', sort { $a <=> $b } @places;
}

# Test a refusal, or the lack of one, against a pattern or 'ok'.
sub refusal_is ($refusal, $expected, $name)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return is($refusal // 'ok', 'ok', $name) if $expected eq 'ok';
	return like($refusal // 'it went on', $expected, $name)
	  && ok(saves_first($refusal), "$name: the steps that save WAL come first");
}

# Ask nvwalctl status, and then start the server.  Test both against a pattern or
# 'ok', and return the status.  A server that starts is left running.
sub foretold ($node, $expected, $name)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $status = ctl('status', -D => $node->data_dir);
	my $refusal = $status->{refusal} // $status->{error};
	my $offset = -s $node->logfile // 0;

	refusal_is($refusal && join("\n", map { $_ // '' } @$refusal{qw(message detail hint)}),
		$expected, "$name: status");
	is($status->{exit} >= 2 ? $status->{exit} : 'less', $expected eq 'ok' ? 'less' : 2, "$name: its exit status");
	refusal_is($node->start(fail_ok => 1) ? undef : slurp_file($node->logfile, $offset),
		$expected, "$name: server");
	return $status;
}

1;
