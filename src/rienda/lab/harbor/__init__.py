"""rienda as an agent of Harbor: `harbor run --agent rienda.lab.harbor:Rienda`. Only Harbor imports this."""

import contextlib
import shlex
import shutil
import tempfile
from importlib.metadata import requires
from pathlib import Path

from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import BaseInstalledAgent
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext

from rienda import __version__
from rienda.core.errors import UsageError
from rienda.core.text import to_json
from rienda.lab.atif import trajectory
from rienda.models.providers import PROVIDERS
from rienda.state.journal import Journal

_HOME = "/installed-agent/rienda"
_JOURNAL, _INSTRUCTION = "session.jsonl", "instruction.md"
_LEFT_TO_THE_VERIFIER = "3|4|5"  # the exit codes of failed, limit and blocked: outcomes, and no fault of the set-up


class Rienda(BaseInstalledAgent):  # type: ignore[misc]
    """It installs the very source that Harbor has imported. The variable RIENDA_ARGS holds more flags."""

    capabilities = AgentCapabilities(atif=True)

    @staticmethod
    def name() -> str:
        return "rienda"

    def version(self) -> str:
        return __version__

    async def install(self, environment: BaseEnvironment) -> None:
        await self.ensure_system_dependencies(environment, ("curl", "git"))
        with tempfile.TemporaryDirectory() as folder:
            shutil.copytree(Path(__file__).parents[2], f"{folder}/source", ignore=shutil.ignore_patterns("__pycache__"))
            for name in ("install.sh", "harness.toml"):
                shutil.copy(Path(__file__).with_name(name), folder)
            needed = (line for line in requires("rienda") or () if "extra ==" not in line)
            Path(folder, "requirements.txt").write_text("\n".join(needed))
            await self.exec_as_root(environment, f"mkdir -p {_HOME}")
            await environment.upload_dir(folder, _HOME)
        await self.exec_as_root(environment, "sh install.sh", cwd=_HOME)

    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        """The instruction is piped in from a file, so that neither a shell nor rienda's flags can misread it."""
        provider = PROVIDERS.get((self.model_name or "").partition("/")[0])
        if provider is None:
            raise UsageError(f"name a model as PROVIDER/ID, with one of these providers: {', '.join(PROVIDERS)}")
        variables = filter(None, (*provider.key_variables, provider.url_variable))
        env = {name: value for name in variables if (value := self._get_env(name))}
        (written := self.logs_dir / _INSTRUCTION).write_bytes(self.render_instruction(instruction).encode())
        await self._upload_agent_owned_file(environment, written, f"{_HOME}/{_INSTRUCTION}")
        journal = f"{self.environment_logs_dir}/{_JOURNAL}"
        argv = [f"{_HOME}/venv/bin/python", "-Im", "rienda", "-p", "--model", self.model_name, "--session", journal]
        argv += ["--config", f"{_HOME}/harness.toml", "--workspace", "."]
        argv += shlex.split(self._get_env("RIENDA_ARGS") or "")
        command = f": > {shlex.quote(journal)}; {shlex.join(argv)} < {_HOME}/{_INSTRUCTION}"
        ending = f"code=$?; case $code in {_LEFT_TO_THE_VERIFIER}) ;; *) exit $code;; esac"
        await self.exec_as_agent(environment, f"{command}; {ending}", env=env)

    def populate_context_post_run(self, context: AgentContext) -> None:
        """Also after a timeout: the journal holds all that had finished."""
        try:
            with contextlib.closing(Journal.open(str(self.logs_dir / _JOURNAL), write=False)) as journal:
                exported = trajectory(journal)
        except UsageError as error:
            self.logger.warning("rienda left no trajectory: %s", error)
            return
        (self.logs_dir / "trajectory.json").write_bytes(to_json(exported))
        totals = exported["final_metrics"]
        context.n_input_tokens, context.n_cache_tokens = totals["total_prompt_tokens"], totals["total_cached_tokens"]
        context.n_output_tokens, context.cost_usd = totals["total_completion_tokens"], totals.get("total_cost_usd")
        context.metadata = exported["extra"]
