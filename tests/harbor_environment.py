"""A Harbor environment on bubblewrap, for machines with no container engine. Its image is the host's own programs."""

import asyncio
import os
import shutil
import tempfile
from pathlib import Path

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities


class Bubblewrap(BaseEnvironment):
    @staticmethod
    def type():
        return "bubblewrap"

    @property
    def capabilities(self):
        return EnvironmentCapabilities(mounted=True)

    def _validate_definition(self):
        pass

    async def start(self, force_build):
        self.root = Path(tempfile.mkdtemp(prefix="container-"))
        self.workdir = (self.environment_dir / "Dockerfile").read_text().split("WORKDIR")[1].strip()
        for name in (self.workdir, "/tmp", "/root"):
            self.on_host(name).mkdir(parents=True, exist_ok=True)

    async def stop(self, delete):
        shutil.rmtree(self.root)

    def on_host(self, path):
        return self.root / str(path).lstrip("/")

    async def upload_file(self, source_path, target_path):
        self.on_host(target_path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source_path, self.on_host(target_path))

    async def upload_dir(self, source_dir, target_dir):
        shutil.copytree(source_dir, self.on_host(target_dir), dirs_exist_ok=True)

    async def download_file(self, source_path, target_path):
        shutil.copy(self.on_host(source_path), target_path)

    async def download_dir(self, source_dir, target_dir):
        shutil.copytree(self.on_host(source_dir), target_dir, dirs_exist_ok=True)

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        words = ["bwrap", "--bind", self.root, "/", "--dev", "/dev", "--proc", "/proc", "--unshare-pid"]
        for name in ("/usr", "/bin", "/lib", "/lib64", "/etc"):
            words += ["--ro-bind-try", name, name]
        words += ["--ro-bind", os.environ["BUNDLED_CLI"], "/opt/bin/claude"]
        for mount in self._mounts:
            words += ["--bind", mount["source"], mount["target"]]
        process = await asyncio.create_subprocess_exec(
            *(*words, "--die-with-parent", "--chdir", cwd or self.workdir, "bash", "-c", command),
            env={"PATH": "/opt/bin:/usr/bin:/bin", "HOME": "/root"} | (self._merge_env(env) or {}),
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        try:
            out, err = await asyncio.wait_for(process.communicate(), timeout_sec)
        finally:
            if process.returncode is None:
                process.kill()
        return ExecResult(stdout=out.decode(), stderr=err.decode(), return_code=process.returncode)
