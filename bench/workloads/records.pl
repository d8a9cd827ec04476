# Encodes and decodes records with Perl's own JSON module: many short strings that grow by realloc.
use strict;
use warnings;
use JSON::PP;

my @records = map { { id => $_, name => 'user-' . $_ * 7919 % 3000, tags => [ map { "t$_" } 0 .. $_ % 5 ] } } 1 .. 12000;
my $json = JSON::PP->new->canonical;
print scalar @{ $json->decode( $json->encode( \@records ) ) }, "\n";
