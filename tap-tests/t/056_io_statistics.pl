# pg_stat_io counts a flush into the ring as a write of WAL, by whoever made it.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Node;
use Test::More;

my $node = Nvwal::Test::Node->primary('primary', track_wal_io_timing => 'on');
$node->start;
$node->sql('CREATE TABLE t (n int)');
is( $node->sql(<<'SQL') =~ s/.*\n//sr, 't|t|t|0', "a backend's commit is a write, and no fsync");
INSERT INTO t VALUES (1);
SELECT pg_stat_force_next_flush();
SELECT writes > 0, write_bytes > 0, write_time > 0, coalesce(fsyncs, 0)
FROM pg_stat_get_backend_io(pg_backend_pid()) WHERE object = 'wal' AND context = 'normal';
SQL

done_testing();
