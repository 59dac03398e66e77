"""For Harbor to import: an environment that needs no container engine, and an agent that needs no model."""

import asyncio
import shlex
import shutil
import tempfile
from pathlib import Path
from typing import Any

from harbor.agents.base import BaseAgent
from harbor.agents.capabilities import AgentCapabilities
from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities

SYSTEM = ("/usr", "/bin", "/lib", "/lib64", "/etc")


class Bubblewrap(BaseEnvironment):
    """A folder as the root, with this machine's programs in it. A task's Dockerfile is not built."""

    @staticmethod
    def type() -> str:
        return "bubblewrap"

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        return EnvironmentCapabilities()

    def _validate_definition(self) -> None:
        pass

    def inside(self, path: Path | str) -> Path:
        return self.root / str(path).lstrip("/")

    async def start(self, force_build: bool) -> None:
        self.root = Path(tempfile.mkdtemp())
        for folder in ("app", "tmp", "logs/agent", "logs/verifier", "logs/artifacts"):
            self.inside(folder).mkdir(parents=True)

    async def stop(self, delete: bool) -> None:
        shutil.rmtree(self.root)

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        self.inside(target_path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source_path, self.inside(target_path))

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        shutil.copytree(source_dir, self.inside(target_dir), dirs_exist_ok=True)

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        shutil.copy(self.inside(source_path), target_path)

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        shutil.copytree(self.inside(source_dir), target_dir, dirs_exist_ok=True)

    async def exec(
        self, command: str, cwd: str | None = None, env: dict[str, str] | None = None, **_: Any
    ) -> ExecResult:
        binds = [word for folder in SYSTEM for word in ("--ro-bind-try", folder, folder)]
        process = await asyncio.create_subprocess_exec(
            *("bwrap", "--bind", self.root, "/", *binds, "--dev", "/dev", "--chdir", cwd or "/app"),
            *("bash", "-c", command),
            env={"PATH": "/usr/bin:/bin"} | (env or {}),
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        stdout, stderr = await process.communicate()
        return ExecResult(stdout=stdout.decode(), stderr=stderr.decode(), return_code=await process.wait())


class Copier(BaseAgent):
    """Writes its instruction and its skills to out.txt."""

    capabilities = AgentCapabilities(skills=True)

    @staticmethod
    def name() -> str:
        return "copier"

    def version(self) -> str:
        return "1"

    async def setup(self, environment: BaseEnvironment) -> None:
        pass

    async def run(self, instruction: str, environment: BaseEnvironment, context: Any) -> None:
        if "outage" in instruction:
            raise ConnectionError("the model is away")
        await environment.exec(
            f"(echo {shlex.quote(instruction)}; cat {self.skills_dir}/*/SKILL.md) > out.txt"
        )
        context.n_input_tokens, context.cost_usd = 700, 0.25
