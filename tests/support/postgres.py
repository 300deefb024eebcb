"""A PostgreSQL server and a PgBouncer of the tests' own, on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

from tests.support.programs import eventually, free_port, require

# For a test of SQL or of locking. Any other has its `store` on SQLite only.
on_both_databases = pytest.mark.parametrize("store", ["sqlite", "postgresql"], indirect=True)
on_postgresql = pytest.mark.parametrize("store", ["postgresql"], indirect=True)


class Postgres:
    def __init__(self, parent=None, fsync=True):
        """Without `fsync`, it still loses nothing unless the machine itself stops."""
        self.fsync = fsync
        self.pg_ctl = require("pg_ctl", *sorted(Path("/usr/lib/postgresql").glob("*/bin")))
        self.folder = Path(tempfile.mkdtemp(prefix="tutortrace-pg-", dir=parent))
        self.port = free_port()
        self.user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        if self.user:
            shutil.chown(self.folder, self.user)

    def __enter__(self):
        self._control("init", "-o", "-U tutortrace -A trust -E UTF8 --no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def _control(self, *arguments):
        command = [self.pg_ctl, "-D", "data", "-s", *arguments]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -c fsync={self.fsync} -c unix_socket_directories="
        self._control("start", "-l", "log", "-o", options)

    def stop(self):
        """As a crash would."""
        self._control("stop", "-m", "immediate")

    def new_database(self, like=None):
        """Returns its URL. It is a copy of the one with the URL `like`, if that is given."""
        name, template = f"t{uuid.uuid4().hex}", like.rpartition("/")[2] if like else "template1"
        self._execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self._url(name)

    def drop_database(self, url):
        self._execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def _url(self, name):
        return f"postgresql://tutortrace@127.0.0.1:{self.port}/{name}"

    def _execute(self, statement):
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def program(self, name, *arguments):
        """Runs one of the server's client programs, such as pg_dump."""
        subprocess.run([self.pg_ctl.with_name(name), *map(str, arguments)], check=True)

    @contextmanager
    def pooled(self, url):
        """The same database behind PgBouncer in transaction mode, which rotates its connections."""
        program, port = require("pgbouncer", "/usr/sbin"), free_port()
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port} user=tutortrace\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\nserver_round_robin = 1\n"
        )

        def listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        command = [program, "--quiet", "pgbouncer.ini"]
        with subprocess.Popen(command, cwd=self.folder, user=self.user) as pooler:
            try:
                eventually(listening)
                yield url.replace(f":{self.port}/", f":{port}/")
            finally:
                pooler.kill()
