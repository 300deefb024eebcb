"""Hands the first rank's prepared data to the others."""

from contextlib import ExitStack
from dataclasses import fields, replace
from pathlib import Path

from tutortrace.training.data.tokenised import TokenisedData
from tutortrace.training.runtime.ranks import Ranks

CHUNK_BYTES = 2**26


def share(data: TokenisedData | None, folder: Path, ranks: Ranks) -> TokenisedData:
    """The others pass None. They map the first rank's files, or else get copies in `folder`."""
    description = data and {
        field.name: getattr(data, field.name) for field in fields(TokenisedData)
    }
    shared = TokenisedData(**ranks.broadcast(description))  # type: ignore[arg-type]
    is_in_reach = shared.folder.is_dir()
    if all(ranks.gather(is_in_reach)):
        return shared
    for name in ranks.broadcast([p.relative_to(shared.folder) for p in shared.folder.glob("*/*")]):
        with ExitStack() as files:
            source = files.enter_context((shared.folder / name).open("rb")) if data else None
            if not is_in_reach:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                target = files.enter_context((folder / name).open("wb"))
            while chunk := ranks.broadcast(source and source.read(CHUNK_BYTES)):
                if not is_in_reach:
                    target.write(chunk)
    return shared if is_in_reach else replace(shared, folder=folder)
