"""Ways to mutate the input of a parser."""

NUMBERS = [
    0,
    -1,
    1,
    16,
    17,
    1024,
    2**31,
    2**32 + 1,
    2**63,
    2**64,
    -(2**63),
    "1e999",
    "nan",
    "inf",
    "0x10",
    "1.",
]
MARKS = [*" \t\r\n\0\"'\\,;:=.*-+_^/%{}[]()", "{}", "%s%n", "\x1b[2J", "é", "İ", "²", "٣", "\ufeff", "\u2028"]
PIECES = [*(str(piece).encode() for piece in NUMBERS + MARKS), b"\xff", b"\xc3", b"\xed\xa0\x80"]


def mutated(random, samples):
    text = random.choice(samples)
    for _ in range(random.choice((1, 1, 2, 3, 6))):
        begin = random.randint(0, len(text))
        end = begin + random.choice((0, 0, 1, 1, 2, 8, len(text)))
        other = random.choice(samples)
        piece = random.choice(PIECES)
        middles = (
            b"",
            piece,
            piece,
            random.randbytes(1),
            other[random.randint(0, len(other)) :],
            text[begin:end].swapcase(),
            (text[begin:end][:8] or piece) * random.choice((2, 20, 5000)),
        )
        text = text[:begin] + random.choice(middles) + text[end:]
    return text
