# A made-up system for the scripts of tools/build/.  Its PATH has only the plain
# tools and what a test adds, so the scripts cannot reach this machine's apt or sudo.

package Nvwal::Test::System;

use v5.36;

use Carp;
use Cwd qw(abs_path);
use File::Basename qw(dirname);
use File::Path qw(make_path);
use File::Temp ();
use IPC::Run;

my $CHECKOUT = abs_path(dirname(__FILE__) . '/../../../..');
my @PLAIN_TOOLS = qw(awk cat cp dirname env grep mkdir mktemp mv realpath rm sed sha256sum sort tr);

sub new ($class, @programs)
{
	my $self = bless { directory => File::Temp->newdir }, $class;

	make_path(map { $self->path($_) } qw(bin tools tmp));
	system('cp', '-R', "$CHECKOUT/tools/build", $self->path('tools')) == 0 or croak 'could not copy tools/build';
	for my $name (@PLAIN_TOOLS, @programs)
	{
		my ($real) = grep { -x } map { "$_/$name" } split /:/, $ENV{PATH};
		symlink($real // croak("$name is not installed"), $self->path("bin/$name")) or croak "could not link $name: $!";
	}
	return $self->stand_in(id => 'echo 1000');
}

sub path ($self, $name) { return "$self->{directory}/$name"; }

sub put ($self, $name, $content)
{
	make_path(dirname($self->path($name)));
	open(my $file, '>', $self->path($name)) or croak "could not create $name: $!";
	print $file $content;
	close $file or croak "could not write $name: $!";
	return $self;
}

# Undefined if there is no such file.
sub content ($self, $name)
{
	open(my $file, '<', $self->path($name)) or return;
	my $content = do { local $/ = undef; <$file> };
	close $file;
	return $content;
}

# A program made of these lines of bash.  They run with the system's directory as $HOME.
sub stand_in ($self, $name, $script)
{
	chmod 0755, $self->put("bin/$name", "#!/bin/bash\n$script\n")->path("bin/$name");
	return $self;
}

# Returns the exit status, and both outputs as one.
sub run ($self, $script, $arguments, %environment)
{
	local %ENV =
	  (PATH => $self->path('bin'), HOME => $self->path(''), TMPDIR => $self->path('tmp'), PG_SITE => '', %environment);
	IPC::Run::run([ $self->path("tools/build/$script"), @$arguments ], '<', \undef, '>&', \my $output);
	return ($? >> 8, $output);
}

1;
