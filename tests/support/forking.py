"""Real processes that begin with the libraries and kernels loaded, which saves seconds on each."""

import multiprocessing
import os
import resource
import sys
from functools import cache
from multiprocessing import forkserver
from unittest import mock

from tests.support.programs import ROOT
from tutortrace.cli.main import main


@cache
def context():
    clean = {name: value for name, value in os.environ.items() if "TUTORTRACE_" not in name}
    forkserver.set_forkserver_preload(["tests.support.preloaded"])
    with mock.patch.dict(os.environ, clean | {"PYTHONPATH": str(ROOT)}, clear=True):
        forkserver.ensure_running()
    return multiprocessing.get_context("forkserver")


class Forked:
    """`tutortrace` in a process group of its own, with as much of `Popen` as `Server` needs."""

    def __init__(self, arguments, environment, log, file_bytes=None):
        """`file_bytes` limits the size of each file that it writes."""
        options = arguments, environment, log, file_bytes
        self._process = context().Process(target=_run, args=options)
        self._process.start()
        self.pid, self.terminate = self._process.pid, self._process.terminate

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, seconds):
        self._process.join(seconds)
        assert self.returncode is not None, "it did not end"
        return self.returncode


def _run(arguments, environment, log, file_bytes):
    os.setsid()
    if file_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, file_bytes))
    os.environ.update(environment)
    with log.open("a") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    sys.argv = ["tutortrace", *map(str, arguments)]
    main()
