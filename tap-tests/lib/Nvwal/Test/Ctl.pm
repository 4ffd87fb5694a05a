package Nvwal::Test::Ctl;

# Running nvwalctl with --json, and seeing whether it changed anything.

use v5.36;
use warnings FATAL => 'all';

use Digest::SHA qw(sha1_hex);
use Exporter 'import';
use File::Find qw(find);
use IPC::Run;
use JSON::PP qw(decode_json);
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;

our @EXPORT_OK = qw(ctl refusal_like fingerprint);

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

1;
