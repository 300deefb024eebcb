"""Logs as lists of answers, replayed through the API and through `evaluate`."""

import csv
from itertools import groupby
from pathlib import Path

NUMBERS = ("correct", "timestamp", "elapsed_ms", "saw_explanation")


def read_log(path, numbers=NUMBERS):
    rows = csv.DictReader(Path(path).read_text().splitlines())
    return [{k: int(v) if k in numbers else v for k, v in row.items() if v} for row in rows]


def write_log(answers, path="log.csv"):
    with Path(path).open("w", newline="") as file:
        writer = csv.DictWriter(file, list({name: None for answer in answers for name in answer}))
        writer.writeheader()
        writer.writerows(answers)
    return path


def in_replay_order(answers):
    """The groups of a log that is listed student by student, each answer with its row number."""
    runs = groupby(enumerate(answers), lambda a: (a[1]["student_id"], a[1].get("group_id", a[0])))
    return sorted((list(run) for _, run in runs), key=lambda group: group[-1][1]["timestamp"])


def shown(group):
    return group[-1]["timestamp"] - sum(answer.get("elapsed_ms", 0) for answer in group)


def evaluated(site, answers, model, *flags):
    site.run("evaluate", write_log(answers), "--model", model, "--predictions", "p.csv", *flags)
    return [float(row["probability"]) for row in read_log("p.csv")]
