# Whether the build has librpma, which Debian offers only up to release 13.

package Nvwal::Librpma;

use v5.36;

use Exporter 'import';
our @EXPORT_OK = qw(has_librpma);

# This asks the system and not the build, so that a build which loses it fails its tests.
sub has_librpma ()
{
	return scalar grep { -e "$_/librpma.h" } qw(/usr/include /usr/local/include);
}

1;
