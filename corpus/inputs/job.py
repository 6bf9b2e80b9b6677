def squares(limit):
    yield from (n**2 for n in range(limit))


class Word(str):
    def __lt__(self, other):
        return len(self) < len(other)


try:
    print(sorted(map(Word, "the quick brown fox".split())), {n: f"{n / 7:.3f}" for n in squares(4)}, 7**99)
    int("x")
except ValueError as error:
    print(repr(error).encode("utf-16"))
