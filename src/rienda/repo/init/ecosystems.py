"""How the projects of each ecosystem are installed and tested, told from their files."""

import re
from collections.abc import Callable
from itertools import islice

from msgspec.structs import replace

from rienda.core.events import Value
from rienda.repo.init.tree import Tree

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_PACKAGE_HOMES = ("packages", "apps", "services", "libs", "crates")
_NO_PACKAGES = ("docs", "examples", "tests", "test", "fixtures", "testdata", "benchmarks")
_MOST_PACKAGES = 12
_REQUIREMENTS = re.compile(r"(?:(?:dev|test)[-_])?requirements(?:[-_](?:dev|tests?))?\.txt")


class Ecosystem(Value):
    name: str
    tests: list[str]  # the candidates, likeliest first
    install: str = ""
    others: tuple[str, ...] = ()  # commands that are worth knowing of, such as the linter
    folder: str = ""


def recognise(tree: Tree) -> list[Ecosystem]:
    """Those at the root, and if it has no tests, the packages below it. A task runner's `test` speaks for a folder."""
    found = _in_folder(tree)
    if any(each.tests for each in found):
        return found
    children = [tree / name for name in tree.folders if name not in _NO_PACKAGES]
    nested = [home / name for home in children if home.folder in _PACKAGE_HOMES for name in home.folders]
    return found + [each for package in (*children, *nested) for each in _in_folder(package)][:_MOST_PACKAGES]


def _in_folder(tree: Tree) -> list[Ecosystem]:
    found = [replace(each, folder=tree.folder) for recogniser in _LANGUAGES if (each := recogniser(tree))]
    if runner := _task_runner(tree):
        names = " and ".join(each.name for each in found) or runner.name
        fallbacks = [command for each in found for command in each.tests]
        install = runner.install or " && ".join(filter(None, (each.install for each in found)))
        return [Ecosystem(names, [*runner.tests, *fallbacks], install, runner.others, tree.folder)]
    return found


def _task_runner(tree: Tree) -> Ecosystem | None:
    for name, program, files in (("Make", "make", MAKEFILES), ("just", "just", ("justfile", "Justfile", ".justfile"))):
        targets = " ".join(re.findall(r"(?m)^([\w -]+):(?!=)", tree.text(*files))).split()

        def commands(*wanted: str, program: str = program, targets: list[str] = targets) -> list[str]:
            return [f"{program} {target}" for target in wanted if target in targets]

        if tests := commands("test", "tests", "check")[:1]:
            # `make install` installs the project itself, and often for the whole machine.
            return Ecosystem(name, tests, "".join(commands("setup", "deps", "bootstrap")[:1]), tuple(commands("lint")))
    return None


def _python(tree: Tree) -> Ecosystem | None:
    signs = ("test*.py", "*_test.py", "conftest.py", "__init__.py")
    home = next((name for name in ("tests", "test") if (tree / name).has(*signs)), None)
    beside = tree.has("test*.py", "*_test.py")
    if not (home or beside or tree.has("pyproject.toml", "setup.py", "setup.cfg", "requirements*.txt", "manage.py")):
        return None
    locks = {"uv.lock": ("uv run", "uv sync"), "poetry.lock": ("poetry run", "poetry install")}
    locks["Pipfile.lock"] = ("pipenv run", "pipenv install --dev")
    launcher, install = next((tool for lock, tool in locks.items() if tree.has(lock)), ("", ""))
    venv = next((name for name in (".venv", "venv") if tree.exists(f"{name}/bin/python")), "")
    files = [name for name in tree.files if _REQUIREMENTS.fullmatch(name)]
    install = install or _pip_install(tree, venv or ".venv", files)
    configured = "".join(map(tree.text, ("pyproject.toml", "setup.cfg", "tox.ini", "pytest.ini", *files)))
    python = f"{venv}/bin/python" if venv else f"{launcher} python" if launcher else "python3"
    if tree.has("manage.py") and "pytest" not in configured:
        return Ecosystem("Python", [f"{python} manage.py test"], install)
    discover = f" discover -s {home}" if home and not (tree / home).has("__init__.py") else ""
    tests = [f"{python} -m pytest -q", f"{python} -m unittest{discover}"]
    suite = tree / home if home else tree
    folders = [suite, *(suite / name for name in suite.folders if home and (suite / name).has("__init__.py"))]
    texts = (folder.text(name) for folder in folders for name in folder.files if re.fullmatch(r"test.*\.py", name))
    sources = list(islice(texts, 20))
    plain = sources and "pytest" not in configured and all("TestCase" in text for text in sources)
    return Ecosystem(
        "Python", tests[::-1] if plain else tests if "TestCase" in "".join(sources) else tests[:1], install
    )


def _pip_install(tree: Tree, venv: str, requirements: list[str]) -> str:
    def for_tests(*table: str) -> str | None:
        named = tree.value("pyproject.toml", *table) or ()
        return next((name for name in ("dev", "test", "tests") if name in named), None)

    pip, extra = f"{venv}/bin/python -m pip install -q", for_tests("project", "optional-dependencies")
    steps, wanted = [f"python3 -m venv {venv}"], [f"-r {name}" for name in requirements]
    if tree.has("setup.py") or tree.value("pyproject.toml", "project"):
        wanted.append(f"-e '.[{extra}]'" if extra else "-e '.'")
    if group := for_tests("dependency-groups"):
        steps.append(f"{pip} 'pip>=25.1'")  # the first that knows groups
        wanted.append(f"--group {group}")
    return " && ".join([*steps, " ".join([pip, *wanted])]) if wanted else ""


def _node(tree: Tree) -> Ecosystem | None:
    if not tree.has("package.json"):
        return None
    locks = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock*": "bun"}
    is_member = tree.folder and (tree.top.has("pnpm-workspace.yaml") or tree.top.value("package.json", "workspaces"))
    manager = next((name for lock, name in locks.items() if (tree.top if is_member else tree).has(lock)), "npm")
    scripts = found if isinstance(found := tree.value("package.json", "scripts"), dict) else {}
    script = str(scripts.get("test", "no test specified"))
    tests = [] if "no test specified" in script else ["bun run test" if manager == "bun" else f"{manager} test"]
    if tests and re.search(r"react-scripts test|--watch|\bvitest$", script):  # these wait for changes, unless in CI
        tests = [f"CI=true {tests[0]}"]
    if not tests and (tree.has("*.test.*js") or (tree / "test").has("*js")):
        tests = ["node --test"]
    install = "" if is_member else "npm ci" if tree.has("package-lock.json") else f"{manager} install"
    others = tuple(f"{manager} run {name}" for name in ("lint", "typecheck", "build") if name in scripts)
    return Ecosystem("Node", tests, install, others)


def _rust(tree: Tree) -> Ecosystem | None:
    """In a workspace whose root is a package, a bare `cargo test` leaves out all the others."""
    whole = " --workspace" * (tree.value("Cargo.toml", "workspace") is not None)
    return Ecosystem("Rust", [f"cargo test{whole}"], "cargo fetch") if tree.has("Cargo.toml") else None


def _java(tree: Tree) -> Ecosystem | None:
    if tree.has("pom.xml"):
        return Ecosystem("Java", [*["./mvnw -q -B test"] * tree.has("mvnw"), "mvn -q -B test"])
    if tree.has("build.gradle", "build.gradle.kts", "settings.gradle*"):
        return Ecosystem("Gradle", [*["./gradlew test"] * tree.has("gradlew"), "gradle test"])
    return None


def _ruby(tree: Tree) -> Ecosystem | None:
    if not tree.has("Gemfile", "Rakefile", "*.gemspec"):
        return None
    bundled = "bundle exec " * tree.has("Gemfile")
    rails = ["bin/rails test"] * (tree.exists("bin/rails") and tree.has("test"))
    tests = [*[f"{bundled}rspec"] * tree.has("spec"), *rails, *[f"{bundled}rake test"] * tree.has("Rakefile")]
    return Ecosystem("Ruby", tests, "bundle install" if bundled else "")


def _php(tree: Tree) -> Ecosystem | None:
    tests = ["composer test"] if tree.value("composer.json", "scripts", "test") else ["vendor/bin/phpunit"]
    return Ecosystem("PHP", tests, "composer install") if tree.has("composer.json") else None


def _marked_by(
    pattern: str, name: str, test: str, install: str = "", *others: str
) -> Callable[[Tree], Ecosystem | None]:
    return lambda tree: Ecosystem(name, [test], install, others) if tree.has(*pattern.split()) else None


_LANGUAGES = (
    _python,
    _node,
    _marked_by("go.mod", "Go", "go test ./...", "go mod download", "go vet ./..."),
    _rust,
    _java,
    _ruby,
    _php,
    _marked_by("deno.json deno.jsonc", "Deno", "deno test"),
    _marked_by("*.sln *.slnx *.csproj *.fsproj", ".NET", "dotnet test", "dotnet restore"),
    _marked_by("mix.exs", "Elixir", "mix test", "mix deps.get"),
    _marked_by("Package.swift", "Swift", "swift test"),
    _marked_by("build.sbt", "Scala", "sbt -batch test"),
    _marked_by("build.zig", "Zig", "zig build test"),
    _marked_by("CMakeLists.txt", "CMake", "cmake -B build && cmake --build build && ctest --test-dir build"),
)
