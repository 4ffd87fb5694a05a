# The example udev rule, applied to the DAX device of one of the lab's guests.

use v5.36;
use warnings FATAL => 'all';

use JSON::PP qw(decode_json);
use Nvwal::Lab;
use Test::More;

my ($guest) = Nvwal::Lab::guests('guest');
my ($namespace) = decode_json($guest->output('ndctl list', root => 1))->@*;
my $device = "/dev/$namespace->{chardev}";

# The host need not have a user "postgres".  Returns the device's properties.
sub apply_rule ($uuid)
{
	return $guest->output(<<"END", root => 1);
chown root $device
mkdir -p /run/udev/rules.d
sed 's/00000000-[-0]*/$uuid/; s/"postgres"/"daemon"/' $ENV{HOME}/tools/examples/90-nvwal.rules \\
	>/run/udev/rules.d/90-nvwal.rules
udevadm test \$(udevadm info --query=path $device)
END
}

unlike(apply_rule('11111111-1111-1111-1111-111111111111'),
	qr/nvwal|systemd/, 'the rule leaves another namespace alone');

like(apply_rule($namespace->{uuid}), qr/^TAGS=.*:systemd:/m, 'it tells systemd of its own');
is($guest->output('readlink -f /dev/nvwal/main'), $device, 'names it');
is($guest->output("stat -c '%U %a' $device"), 'daemon 600', "and gives it to the server's user");

done_testing();
