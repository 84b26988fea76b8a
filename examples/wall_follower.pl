# A controller as a program: a line of JSON in, and a line of JSON out, for each decision.
use strict;
use warnings;
use List::Util qw(min sum);

$| = 1;    # send each answer at once

sub mean_range { return sum(map { min($_, 3) } @_) / @_ }

while (my $line = <STDIN>) {
    my ($ranges) = $line =~ /"scan":\[(.*?)\]/;
    my @scan     = split /,/, $ranges;
    my $quarter  = int(@scan / 4);
    my $right    = mean_range(@scan[ $quarter .. 2 * $quarter - 1 ]);
    my $left     = mean_range(@scan[ 2 * $quarter .. 3 * $quarter - 1 ]);
    printf qq({"steer": %.9f, "speed": 2.5}\n), 0.3 * ($left - $right);
}
