"""A trained model as a set of files, checked whenever it is opened."""

import hashlib
import io
import json
import re
import tempfile
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.inputs import Input
from tutortrace.schemas.manifest import MANIFEST, Manifest, damaged, parse_manifest
from tutortrace.schemas.records import Item
from tutortrace.serving.model.features.arrays import read_arrays
from tutortrace.serving.model.features.content import Lexicon
from tutortrace.serving.model.features.items import Statistics, Vocabulary
from tutortrace.serving.model.legacy.lexicon import WordLexicon
from tutortrace.serving.model.live.prior import NO_PRIOR, LivePrior

REPORT = "report.html"
NETWORK, SIMILARITY = "tracer.onnx", "similarity.onnx"
VOCABULARY, LEXICON = "vocabulary.json", "lexicon.json"
STATISTICS, ITEMS = "statistics.npz", "items.jsonl"
LIVE = "live.npz"
HELD_OUT = "held_out.npz"  # the live prior without the answers that were held out for the gate
WEIGHTS = "weights.npz"  # the network's, which a refresh goes on from
LEARNED = "learned.npz"  # digests by which its training answers are recognised
EXAMPLE = "example.json"  # inputs of the network's graph, and its output for them
SEARCH = "search.jsonl"  # every architecture that the search scored
REQUIRED = (NETWORK, SIMILARITY, VOCABULARY, LEXICON, STATISTICS, ITEMS, REPORT)
FILES = (MANIFEST, *REQUIRED, LIVE, HELD_OUT, WEIGHTS, LEARNED, EXAMPLE, SEARCH)
FILE_NAME = re.compile(r"\w+\.\w+")


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    contents: dict[str, bytes]  # every file but the manifest

    @classmethod
    def of(cls, manifest: Manifest, contents: dict[str, bytes]) -> "Bundle":
        checksums = {name: hashlib.sha256(data).hexdigest() for name, data in contents.items()}
        return cls(manifest.model_copy(update={"checksums": checksums}), contents)

    @classmethod
    def parse(cls, files: dict[str, bytes]) -> "Bundle":
        manifest = parse_manifest(files.get(MANIFEST, b""))
        contents = _contents(manifest)
        for name in contents:
            if name not in files:
                raise damaged(f"{name} is missing")
            if hashlib.sha256(files[name]).hexdigest() != manifest.checksums.get(name):
                raise damaged(f"{name} does not match its checksum")
        if manifest.features != manifest.architecture.inputs:
            raise damaged(f"the features in {MANIFEST} are not its architecture's")
        return cls(manifest, {name: files[name] for name in contents})

    @classmethod
    def read(cls, folder: Path) -> "Bundle":
        if not (folder / MANIFEST).is_file():
            raise TutorTraceError(f"{folder} is not a bundle: it has no {MANIFEST}.")
        names = MANIFEST, *_contents(parse_manifest((folder / MANIFEST).read_bytes()))
        paths = [folder / name for name in names]
        return cls.parse({path.name: path.read_bytes() for path in paths if path.is_file()})

    @property
    def files(self) -> dict[str, bytes]:
        return self.contents | {MANIFEST: self.manifest.model_dump_json(indent=2).encode()}

    def write(self, folder: Path) -> None:
        """Replaces a bundle that is there, and only once every new file is on the disk."""
        require_writable(folder)
        with tempfile.TemporaryDirectory(dir=folder) as staging:
            for name, data in self.files.items():
                Path(staging, name).write_bytes(data)
            for name in self.files:
                Path(staging, name).replace(folder / name)
        for name in set(FILES) - set(self.files):  # left by the bundle that was replaced
            (folder / name).unlink(missing_ok=True)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        values = {Input(k): v for k, v in json.loads(self.contents[VOCABULARY]).items()}
        return Vocabulary(values)

    @cached_property
    def live_prior(self) -> LivePrior:
        return LivePrior.from_bytes(self.contents[LIVE]) if LIVE in self.contents else NO_PRIOR

    @cached_property
    def held_out_prior(self) -> LivePrior:
        return LivePrior.from_bytes(self.contents[HELD_OUT])

    @cached_property
    def statistics(self) -> Statistics:
        return Statistics(**read_arrays(self.contents[STATISTICS]))

    @cached_property
    def lexicon(self) -> Lexicon:
        fields = json.loads(self.contents[LEXICON])
        return (WordLexicon if "words" in fields else Lexicon)(**fields)

    def items(self) -> dict[str, Item]:
        items = map(Item.model_validate_json, self.contents[ITEMS].splitlines())
        return {item.item_id: item for item in items}


def _contents(manifest: Manifest) -> list[str]:
    """A bundle keeps every file that it has a checksum for, also one that nothing reads."""
    return list(dict.fromkeys([*REQUIRED, *filter(FILE_NAME.fullmatch, manifest.checksums)]))


def require_writable(folder: Path) -> None:
    """Makes the folder, unless writing a bundle there would replace a file that is not one's."""
    folder.mkdir(parents=True, exist_ok=True)
    present = [name for name in FILES if (folder / name).exists()]
    if present and not {MANIFEST, NETWORK} <= set(present):
        raise TutorTraceError(f"{folder} is not a bundle, and its {present[0]} would be replaced.")


def pack_tables(
    vocabulary: Vocabulary, statistics: Statistics, lexicon: Lexicon, items: dict[str, Item]
) -> dict[str, bytes]:
    """The files that `Bundle`'s properties read."""
    arrays = io.BytesIO()
    np.savez_compressed(arrays, **asdict(statistics))
    # The items stay in their order, which is that of the course's skills.
    lines = [item.model_dump_json(exclude_none=True) for item in items.values()]
    return {
        VOCABULARY: json.dumps(vocabulary.values).encode(),
        STATISTICS: arrays.getvalue(),
        LEXICON: json.dumps(asdict(lexicon)).encode(),
        ITEMS: "\n".join(lines).encode(),
    }
