my %length = map { $_ => length } split /\s+/, "the quick brown fox";
for my $word (sort { $length{$a} <=> $length{$b} or $a cmp $b } keys %length) {
    (my $loud = $word) =~ s/([aeiou]+)/\U$1/g;
    printf "%-8s %.2f %s\n", $loud, $length{$word} / 7, unpack("H*", $word);
}
eval { my @sorted = sort { die { code => $a } } 1 .. 3 };
print "caught $@->{code}\n", eval "join ',', reverse 1 .. 3";
