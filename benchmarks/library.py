"""`rienda library check` and `add` at 100 and 1,000 transcripts: whole commands, taking turns, with a given card.

Each transcript has about 50,000 characters, an hour of speech. One in four is WebVTT.
"""

from scaling.transcripts import drop, fill
from shared import RIENDA, medians, scratch, timed

ROUNDS, SIZES, LINES = 7, (100, 1000), 600


def check(folder, _):
    return timed([RIENDA, "library", "check"], cwd=folder)[:2]


def add(folder, number):
    return timed([RIENDA, "library", "add", "--card", "-"], cwd=folder, input=drop(folder, number, LINES))[:2]


def main():
    with scratch() as root:
        folders = [root / str(size) for size in SIZES]
        for folder, size in zip(folders, SIZES, strict=True):
            folder.mkdir()
            fill(folder, size, LINES)
        for command in (check, add):
            rounds = [[command(folder, max(SIZES) + turn) for folder in folders] for turn in range(ROUNDS)]
            rows = [medians(column) for column in zip(*rounds, strict=True)]
            for size, (clock, cpu) in zip(SIZES, rows, strict=True):
                print(f"{command.__name__:<5} at {size:>5,}  {clock:5.2f} s  CPU {cpu:5.2f} s  {cpu / rows[0][1]:.2f}x")


if __name__ == "__main__":
    main()
