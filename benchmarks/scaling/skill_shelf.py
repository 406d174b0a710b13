"""A home with many skills, of 8 KB each."""

from support.project import put

UNIT, SIZES = "skills", (1, 50, 200)
SKILL = "---\nname: skill-{0}\ndescription: {1}\n---\n" + "A line of the instructions of number {0}.\n" * 200


def shelve(home, count):
    description = "Use it when: the task calls for it. " * 8
    put(home, {f".claude/skills/skill-{n}/SKILL.md": SKILL.format(n, description) for n in range(count)})


def rows(stage, count):
    shelve(stage.home, count)
    yield "a run", stage.play(sent="skill-0")
    yield "/skill:NAME", stage.run("-p", f"/skill:skill-{count - 1}")
    assert f"of number {count - 1}.".encode() in stage.model.last
    yield "prefix", stage.run("prefix", says="skill")
    yield "card", stage.run("card")
    yield "doctor", stage.run("doctor")
    with stage.terminal() as keyboard:
        keyboard.press("/skill:")
        keyboard.see("skill-0")
    yield "terminal: the / menu", stage.cost
