"""What 200 skills add to a whole one-reply run: the CPU time of `rienda -p`, with and without them, taking turns."""

from scaling.model import Model
from scaling.skill_shelf import shelve
from shared import RIENDA, live_in, medians, scratch, timed

ROUNDS = 21


def cpu_of_a_run(home, model):
    live_in(home, model.url)
    return timed([RIENDA, "--model", "openai/scripted", "-p", "Hello."], cwd=home / "work")[1]


def main():
    model = Model()
    with scratch() as root:
        homes = {count: root / str(count) for count in (0, 1, 200)}
        for count, home in homes.items():
            (home / "work").mkdir(parents=True)
            shelve(home, count)
        times = medians([cpu_of_a_run(home, model) for home in homes.values()] for _ in range(ROUNDS))
    for count, median in zip(homes, times, strict=True):
        print(f"{count:>3} skills  {median * 1000:4.0f} ms  {median / times[0]:.2f}x")
    model.close()


if __name__ == "__main__":
    main()
