#!/usr/bin/perl
# A pair on memory rings is rebooted in every order, by the method "direct write".
# 015_memory.pl has the refill.

use v5.36;

use Test::More;

use Nvwal::Lab::Reboots;

my $pair = Nvwal::Lab::Reboots->on_new_guests('direct_write');

$pair->standby_reboots;
$pair->primary_is_replaced;
$pair->standby_then_primary;
$pair->primary_then_standby;
$pair->both_reboot;

done_testing();
