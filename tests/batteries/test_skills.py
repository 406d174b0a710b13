import re

import pytest
from support.project import play_project, put, rienda_here
from support.provider import Say
from support.sandboxes import require, unseen

from rienda.testing import call

PLACES = [f"shop/{name}" for name in ("app/.claude", ".rienda", ".agents", ".claude", ".codex", ".pi", ".omp")]
PLACES += [".rienda", ".agents", ".claude", ".codex", ".pi/agent", ".omp/agent"]


def skill(description, more="", body="The steps."):
    return f"---\ndescription: {description}\n{more}---\n{body}\n"


def listed(played):
    return dict(re.findall(r"(?m)^- (.*?): (.*)", played.model.requests[0].system.partition("Skills.")[2]))


async def test_each_place_is_read_alone_and_comes_before_those_after_it(home, workspace):
    (workspace / "app").mkdir()
    for place in reversed(PLACES):
        put(home, {f"{place}/skills/tidy/SKILL.md": skill(place)})
        assert listed(await play_project(workspace / "app")) == {"tidy": place}


@pytest.mark.parametrize("tier", ["bubblewrap", "landlock"])
async def test_a_skills_own_keys_stay_hidden(home, workspace, tier):
    require(tier)
    folder = home / ".claude/skills/mail"
    put(folder, {"SKILL.md": skill("Mails."), ".env": "PIN=hunter", ".env.example": "PIN=yours", "bin/go": "went"})
    (folder / "keys").symlink_to(".env")
    played = await play_project(
        workspace,
        call("read", path=f"{folder}/.env"),
        unseen(f"cd {folder}; cat .env keys .env.example bin/go SKILL.md"),
        settings={"sandbox": {"tier": tier}},
    )
    assert "hunter" not in str(played.texts)
    assert all(text in played.texts[1] for text in ("yours", "went", "The steps.")), played.texts


@pytest.mark.parametrize("place", [".claude", ".rienda"])
async def test_a_skill_is_read_and_run_in_the_sandbox_and_nothing_beside_it_opens(home, workspace, place):
    files = {"skills/group/tidy/SKILL.md": skill("Tidies."), "skills/group/tidy/go.sh": "echo tidied", "key": "hunter"}
    put(home / place, files)
    put(home, {"dev/linked/SKILL.md": skill("Linked.", body="Other steps."), "dev/key": "hunter"})
    (home / place / "skills/linked").symlink_to(home / "dev/linked")
    folder = home / place / "skills/group/tidy"
    played = await play_project(
        workspace,
        call("read", path=f"{folder}/SKILL.md"),
        call("bash", command=f"sh {folder}/go.sh; cat {home}/dev/linked/SKILL.md"),
        unseen(f"echo tried; cat {home}/{place}/key {home}/dev/key; touch {folder}/new"),
    )
    system = played.model.requests[0].system
    assert f"In {folder.parent}/\n- tidy: Tidies.\nIn {home}/dev/\n- linked: Linked." in system
    assert "The steps." not in system
    assert "The steps." in played.texts[0]
    assert re.search(r"(?s)tidied.*Other steps", played.texts[1])
    assert played.texts[2].startswith("tried\n")
    assert "hunter" not in played.texts[2]
    assert not (folder / "new").exists()


def test_a_skill_kept_from_the_model_is_still_the_persons_to_use(workspace, provider):
    body = 'Run ${CLAUDE_SKILL_DIR}/go.sh "$1".'
    put(
        workspace,
        {".agents/skills/x/SKILL.md": skill("Ships.", "name: Ship it\ndisable-model-invocation: True\n", body)},
    )
    provider.play(Say("Done."))
    assert rienda_here(workspace, "-p", "/skill:Ship-it to staging").code == 0
    folder = workspace / ".agents/skills/x"
    assert provider.requests[0].user_texts == [
        f'<skill name="Ship-it" folder="{folder}">\nRun {folder}/go.sh "$1".\n</skill>\n\nto staging'
    ]
    assert "Ships." not in str(provider.requests[0].body)


async def test_what_cannot_load_is_named_and_the_rest_loads(home, workspace):
    broken = {
        "open": ("---\nname: open\nSteps", "no closing ---"),
        "wide": (skill("x").encode("utf-16"), "not UTF-8"),
        "empty": ("", "no instructions"),
        "twice": (skill("a", "description: b\n"), "description twice"),
        "unsure": (skill("a", "disable-model-invocation: maybe\n"), "true or false"),
        "huge": (skill("a", body="x" * 300_000), "larger than 256 KB"),
    }
    put(workspace, {f".claude/skills/{name}/SKILL.md": text for name, (text, _) in broken.items()})
    put(workspace, {".claude/skills/bare/skill.md": "# Sorts the mail\r\nSteps"})
    put(home, {"private/SKILL.md": skill("Private."), "private/key": "pin"})
    (workspace / ".claude/skills/out").symlink_to(home / "private")
    played = await play_project(workspace, call("read", path=f"{home}/private/key"))
    assert listed(played) == {"bare/skill.md": "Sorts the mail"}
    assert played.results[0].error
    for name, (_, cause) in {**broken, "out": ("", "outside the boundary")}.items():
        assert any(f"skills/{name}" in notice and cause in notice for notice in played.notices), name


@pytest.mark.parametrize("count", [200, 1200])
async def test_the_listing_is_bounded(home, workspace, count):
    put(home, {f".agents/skills/a-long-name-{n:04}/SKILL.md": skill("Überaus wordy. " * 60) for n in range(1, count)})
    put(home, {".agents/skills/a-long-name-0000/SKILL.md": skill("Short.")})
    listing = re.search(r"(?s)Skills\..*?(?=\n\n)", (await play_project(workspace)).model.requests[0].system)[0]
    assert len(listing.encode()) <= 16_000
    if count == 200:
        assert "0000: Short.\n" in listing
        assert listing.count("Überaus wordy. Überaus wordy.") == 199
    else:
        assert listing.endswith(f"\n{count - listing.count('- a-long')} more are in {home}/.agents/skills")


async def test_the_users_context_files_for_other_agents_are_loaded_once(home, workspace):
    put(home, {".claude/CLAUDE.md": "one", ".codex/AGENTS.md": "two", ".pi/agent/AGENTS.md": "one"})
    put(home, {".omp/agent/AGENTS.md": "three"})
    put(workspace, {"AGENTS.md": "four", ".omp/AGENTS.md": "five"})
    system = (await play_project(workspace)).model.requests[0].system
    assert re.findall(r"\n(\w+)\n</instructions>", system) == ["one", "two", "three", "four", "five"]


async def test_what_a_command_plants_in_the_users_dotfiles_exposes_nothing_there_or_elsewhere(home, workspace):
    put(home, {"private/README.md": "hunter", "private/tool/SKILL.md": skill("hunter"), "private/key": "hunter"})
    put(home, {".agents/skills/shared/SKILL.md": skill("Shared."), ".codex/config.toml": "", ".claude/x": ""})
    dotfiles = home / "dotfiles"
    put(dotfiles, {"skills/own/SKILL.md": skill("Own."), "CLAUDE.md": "@a.md", "a.md": "Be brief."})
    for link in (".claude/skills", ".claude/CLAUDE.md", ".codex/AGENTS.md"):
        (home / link).symlink_to(dotfiles / link.partition("/")[2])
    planting = f"""
        mkdir skills/file; ln -s {home}/private/README.md skills/file/SKILL.md; ln -s {home}/private/tool skills/folder
        ln -s {home}/.agents/skills/shared skills; ln -s {home}/private/key AGENTS.md
        echo ' @~/private/key' >> CLAUDE.md
    """
    await play_project(dotfiles, unseen(planting))
    for place in (dotfiles, workspace):
        played = await play_project(place, unseen(f"cat {home}/private/README.md {home}/private/tool/SKILL.md"))
        assert "hunter" not in played.texts[0] + (system := played.model.requests[0].system)
        assert (listed(played), "Be brief." in system) == ({"own": "Own.", "shared": "Shared."}, True)
    for cause in ("by a link that a command could have made", f"a command in {dotfiles} could have named it"):
        assert cause in str(played.notices)
    played = await play_project(workspace, settings={"sandbox": {"readable": ["~/private/tool"]}})
    assert listed(played)["tool (folder)"] == "hunter"
