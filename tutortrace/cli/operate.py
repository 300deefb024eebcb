"""Commands that run the service and look after it."""

from pathlib import Path
from typing import Annotated

import typer

from tutortrace.cli import train
from tutortrace.cli.options import id_option, open_service
from tutortrace.cli.output import Json, bar, result, say, table
from tutortrace.schemas.roles import Role

keys = typer.Typer(no_args_is_help=True, help="Create, list and revoke API keys.")
db = typer.Typer(
    no_args_is_help=True, help="Upgrade, check, back up and restore the store, and relearn."
)

LOOPBACK = "127.0.0.1"
Port = Annotated[int, typer.Option(min=1, max=65535)]


def serve(
    host: Annotated[str, typer.Option(help="0.0.0.0 for other machines too.")] = LOOPBACK,
    port: Port = 8000,
    workers: Annotated[int, typer.Option(min=1, help="Processes.")] = 1,
    device: train.DeviceOption = None,
    no_auth: Annotated[bool, typer.Option("--no-auth", help="Ask for no keys.")] = False,
) -> None:
    """Serve the promoted model, or the baseline until there is one."""
    from tutortrace.serving.http import server
    from tutortrace.serving.service import Service
    from tutortrace.serving.settings import Settings

    settings = Settings()
    settings.auth &= not no_auth
    settings.device = device or settings.device
    if settings.auth and not Service(settings, finish_upgrade=False).keys.listed():
        say("There is no key yet. Make one with `tutortrace keys create --role admin`.")
    server.serve(settings, host, port, workers)


@keys.command()
def create(
    role: Annotated[Role, typer.Option(help="An admin may do all that the others may.")],
    name: Annotated[str | None, typer.Option(help="What it is for.")] = None,
    class_ids: Annotated[
        list[str] | None, id_option("--class", "It reaches only this class. Repeat it for more.")
    ] = None,
) -> None:
    """Print a new key. It cannot be shown again."""

    service = open_service()
    new = [class_id for class_id in class_ids or () if not service.classes.exists(class_id)]
    print(service.keys.create(role, name, class_ids or ()))
    say(*(f"Made the class {class_id!r}, which has no students yet." for class_id in new))


@keys.command("list")
def list_keys(as_json: Json = False) -> None:
    """Show the keys' ids, never the keys."""

    rows = open_service().keys.listed()
    cells = [
        [*fields, "all" if classes is None else ", ".join(classes) or "none left"]
        for *fields, classes in (row.values() for row in rows)
    ]
    text = table(["id", "role", "name", "created", "revoked", "classes"], cells)
    result(as_json, {"keys": rows}, text)


@keys.command()
def revoke(key: Annotated[str, typer.Argument(metavar="ID", help="Or the key itself.")]) -> None:
    """Refuse a key from the next request on."""

    open_service().keys.revoke(key)
    print("Revoked.")


@db.command()
def upgrade() -> None:
    """Bring the tables up to date. Every other command does so too."""
    print(f"The database has format {open_service().maintenance.format_version()}.")


@db.command()
def relearn(as_json: Json = False) -> None:
    """Make the live model exactly that of a replay of the stored answers, even while it serves."""
    with bar("relearn") as show:
        count = open_service().maintenance.relearn(show)
    result(as_json, {"answers": count}, f"Relearned from {count:,} answers.")


@db.command()
def check(as_json: Json = False) -> None:
    """Say whether all that is derived from the answers is up to date, or exit with 1."""
    count, problems = open_service(settles=False).maintenance.check()
    text = "\n".join([*problems, "`tutortrace db relearn` mends this."])
    fields = {"ok": not problems, "answers": count, "problems": problems}
    result(as_json, fields, text if problems else f"All agrees with the {count:,} answers.")
    if problems:
        raise typer.Exit(1)


@db.command()
def backup(path: Annotated[Path, typer.Argument(metavar="FILE")]) -> None:
    """Copy the store, even while it serves."""
    from tutortrace.schemas.errors import TutorTraceError
    from tutortrace.serving.files.writing.outputs import require_safe
    from tutortrace.serving.settings import Settings

    settings = Settings()
    if not (settings.database_url or settings.store_file.exists()):
        raise TutorTraceError(f"There is no {settings.store_file.absolute()}. Set TUTORTRACE_HOME.")
    require_safe([path])
    open_service().maintenance.backup(path)
    print(f"Copied the store to {path}.")


@db.command()
def restore(
    path: Annotated[
        Path, typer.Argument(metavar="FILE", help="From `db backup` or `pg_dump --format=custom`.")
    ],
    no_copy: Annotated[
        bool, typer.Option("--no-copy", help="Do not save the store that is replaced.")
    ] = False,
) -> None:
    """Replace the store with a backup, even while it serves. Revocations and erasures stay."""
    from tutortrace.serving.service import maintenance
    from tutortrace.serving.settings import Settings

    restored = maintenance.restore(Settings(), path, keep_copy=not no_copy)
    open_service()  # which relearns as the command ends
    print(f"Restored the store from {path}.")
    if restored.damaged:
        say(f"The old store was damaged, and was moved to {restored.damaged}. Restart the service.")
    if restored.saved:
        say(f"The old store was saved as {restored.saved}.")
    if restored.damaged or restored.saved:
        say("That file holds people's data, so delete it when you no longer need it.")
    if not restored.carried:
        say(
            "The old store was missing or unreadable, so its key revocations and erasures could "
            "not be carried over. Repeat those that were made since the backup."
        )
    elif not restored.same_store:
        say(
            "The backup is of another store than the one that it replaced. Repeat the key "
            "revocations and erasures that were made since the backup."
        )
    else:
        say("Revoked keys stay revoked, and erased students stay erased.")
