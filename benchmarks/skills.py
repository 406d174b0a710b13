"""What 200 skills add to a whole one-reply run: the CPU time of `rienda -p`, with and without them, taking turns."""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.provider import Provider, Say

ROUNDS = 21
SKILL = "---\nname: skill-{0}\ndescription: {1}\n---\n" + "A line of the skill's own instructions.\n" * 200


def cpu_seconds(home: Path, provider: Provider) -> float:
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "OPENAI_BASE_URL": f"{provider.url}/v1"}
    command = [Path(sys.executable).with_name("rienda"), "--model", "openai/scripted", "-p", "Hello."]
    provider.play(Say("Hello."))
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, cwd=home / "work", env=env, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    provider = Provider()
    with tempfile.TemporaryDirectory() as root:
        homes = {count: Path(root, str(count)) for count in (0, 1, 200)}
        for count, home in homes.items():
            (home / "work").mkdir(parents=True)
            for number in range(count):
                (folder := home / f".claude/skills/skill-{number}").mkdir(parents=True)
                (folder / "SKILL.md").write_text(SKILL.format(number, "Use it when: the task calls for it. " * 8))
        rounds = [[cpu_seconds(home, provider) for home in homes.values()] for _ in range(ROUNDS)]
    medians = [statistics.median(column) for column in zip(*rounds, strict=True)]
    for count, median in zip(homes, medians, strict=True):
        print(f"{count:>3} skills  {median * 1000:4.0f} ms  {median / medians[0]:.2f}x")
    provider.close()


if __name__ == "__main__":
    main()
