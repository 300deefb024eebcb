"""The command line, in this process or in one of its own."""

import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest

from tests.support.forking import Forked
from tests.support.programs import eventually, free_port
from tutortrace.cli.main import main


@dataclass
class Result:
    code: int
    out: str
    err: str


@dataclass
class Site:
    """An installation: its home folder, and perhaps a database elsewhere."""

    home: Path
    database_url: str = ""

    @property
    def environment(self):
        return {"TUTORTRACE_HOME": str(self.home), "TUTORTRACE_DATABASE_URL": self.database_url}

    def run(self, *arguments, code=0):
        out, err, status = io.StringIO(), io.StringIO(), 0
        with pytest.MonkeyPatch.context() as patch, redirect_stdout(out), redirect_stderr(err):
            for name, value in self.environment.items():
                patch.setenv(name, value)
            patch.setattr(sys, "argv", ["tutortrace", *map(str, arguments)])
            try:
                main()
            except SystemExit as stop:
                status = stop.code or 0
        assert code is None or status == code, err.getvalue()
        return Result(status, out.getvalue(), err.getvalue())

    def json(self, *arguments, code=0):
        return json.loads(self.run(*arguments, "--json", code=code).out)

    def refusal(self, *arguments):
        return self.run(*arguments, code=1).err

    def key(self, role, *classes):
        bindings = [f"--class={class_id}" for class_id in classes]
        return self.run("keys", "create", "--role", role, *bindings).out.strip()

    def back_up(self, file, postgres=None):
        if self.database_url:
            postgres.program("pg_dump", "--format=custom", f"--file={file}", self.database_url)
        else:
            self.run("db", "backup", file)

    def start_from(self, template):
        """Takes a copy of an SQLite backup as its store."""
        self.home.mkdir()
        shutil.copy(template, self.home / "tutortrace.db")

    def spawn(self, *arguments, launcher=(), env=None, **options):
        command = [sys.executable, *launcher, "-m", "tutortrace", *map(str, arguments)]
        environment = os.environ | self.environment | (env or {})
        return subprocess.Popen(command, env=environment, start_new_session=True, **options)

    def fork(self, *arguments, log, env=None, file_bytes=None):
        """As `spawn`, but seconds sooner. Its output goes to the file `log`."""
        environment = os.environ | self.environment | (env or {})
        return Forked(arguments, environment, Path(log).absolute(), file_bytes)


class Server:
    """`tutortrace serve`, or another command that listens, in its own process group."""

    may_fork = False  # the tests allow it; a benchmark must start as a user's server does

    def __init__(self, site, *arguments, command="serve", env=None):
        self.site, self.port, self.env = site, free_port(), env
        self.arguments = command, "--port", self.port, *arguments
        self.url, self.log = f"http://127.0.0.1:{self.port}", site.home / f"{self.port}.log"
        self.http = httpx.Client(base_url=self.url, timeout=60, trust_env=False)

    def __enter__(self):
        self.site.home.mkdir(parents=True, exist_ok=True)
        # Any variable but a setting may be one that is read only when Python starts.
        # Several workers need their parent's standard input, which a forked one lacks.
        has_only_settings = all(name.startswith("TUTORTRACE_") for name in self.env or ())
        with self.log.open("a") as log:
            if self.may_fork and has_only_settings and "--workers" not in self.arguments:
                self.process = self.site.fork(*self.arguments, log=self.log, env=self.env)
            else:
                output = {"stdout": log, "stderr": log}
                self.process = self.site.spawn(*self.arguments, env=self.env, **output)
        try:
            eventually(self._ready, 300)
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        self.http.close()

    def _ready(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(httpx.TransportError):
            return self.http.get("/readyz").is_success

    def workers(self):
        """The process ids of the workers that were started last and have not died."""
        log = self.log.read_text().rpartition("Started parent process")[2]
        started = re.findall(r"Started server process \[(\d+)\]", log)
        return [int(pid) for pid in started if f"[{pid}] died" not in log]

    def stop(self, how=signal.SIGTERM):
        if self.process.returncode is None:  # or else its id may be another's by now
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, how)
        self.process.wait(60)
