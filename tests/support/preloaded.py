"""What the process that `forking` forks from has loaded."""

import gc

import alembic.command  # noqa: F401
import psycopg  # noqa: F401

import tutortrace.cli.main
import tutortrace.serving.files.reading
import tutortrace.serving.http.server
import tutortrace.serving.service.import_log  # noqa: F401
from tutortrace.serving.engine.worker import warm_kernels

warm_kernels()
gc.freeze()  # or each child would copy every page that the collector touches
