"""A student's state as the bytes of a checkpoint.

Items' rows differ between processes, so a window's items are stored as their keys.
"""

import json
import zlib

import numpy as np

from tutortrace.serving.model.catalogue import UNKNOWN
from tutortrace.serving.model.features.recent import ANSWER_RECORD, Window
from tutortrace.serving.model.live.beliefs import SortedRecords
from tutortrace.serving.model.live.model import LiveModel
from tutortrace.serving.model.students.state import StudentState


def encode(state: StudentState, last_group: str | None, model: LiveModel) -> bytes:
    """The state must have no open group. `last_group` is the group_id of its last answer."""
    tables, windows = state.tables, sorted(state.windows.items())
    for _, window in windows:
        records = window.records.copy()
        keys, records["item"] = model.column("key", records["item"]), UNKNOWN
        tables.append(SortedRecords(keys, records))
    header = {
        "answers": state.answers,
        "last_group": last_group,
        "sizes": [len(table.keys) for table in tables],
        "windows": [(course, window.earlier) for course, window in windows],
    }
    arrays = b"".join(array.tobytes() for table in tables for array in table)
    return zlib.compress(json.dumps(header).encode() + b"\n" + arrays, level=1)


def decode(data: bytes, model: LiveModel) -> tuple[StudentState, str | None] | None:
    """Returns None if the state has an item that the model has yet to meet."""
    line, _, arrays = zlib.decompress(data).partition(b"\n")
    header, offset, tables = json.loads(line), 0, []
    types = [table.values.dtype for table in StudentState().tables]
    types += [ANSWER_RECORD] * len(header["windows"])
    for size, record in zip(header["sizes"], types, strict=True):
        keys = np.frombuffer(arrays, np.uint64, size, offset)
        values = np.frombuffer(arrays, record, size, offset + keys.nbytes)
        tables.append(SortedRecords(keys.copy(), values.copy()))  # kernels take no read-only array
        offset += tables[-1].nbytes
    beliefs, levels, repeats, cards, *latest = tables
    windows = {}
    for (course, earlier), (keys, records) in zip(header["windows"], latest, strict=True):
        records["item"] = model.rows_of_keys(keys.tolist())
        if (records["item"] == UNKNOWN).any():
            return None
        windows[course] = Window(records.tobytes(), earlier)
    state = StudentState(beliefs, levels, repeats, cards, windows, header["answers"])
    return state, header["last_group"]
