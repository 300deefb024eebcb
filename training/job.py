"""All that `tutortrace train` does: it reads or resumes, trains, registers, and may promote."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tutortrace.schemas import clock
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.logs.snapshot import Snapshot
from tutortrace.serving.model.inference.bundle import Bundle, require_writable
from tutortrace.serving.service import Service
from tutortrace.serving.service.evaluation.gate import Verdict, promote_trained
from tutortrace.training import pipeline
from tutortrace.training.data.sources import Logs, Sources
from tutortrace.training.presets import StageName
from tutortrace.training.resuming import RunRecord, SavedRun
from tutortrace.training.runtime.ranks import Ranks
from tutortrace.training.runtime.run import Run


@dataclass(frozen=True, kw_only=True)
class Request:
    sources: Sources
    chosen: dict[str, Any]  # the settings
    parent: Bundle | None = None  # whose weights it goes on from
    until: StageName | None = None
    out: Path | None = None
    promote: bool = False
    resume: bool = False  # on the answers that it began with, whatever has become of them

    @property
    def names_a_run(self) -> bool:
        return bool(self.chosen.keys() - {"device"} or self.sources.files)


@dataclass(frozen=True, kw_only=True)
class Outcome:
    version: str
    bundle: Bundle
    out: Path | None
    promote: bool
    is_unchanged: bool = False  # the model that it was to go on from
    verdict: Verdict = field(default_factory=Verdict)

    @property
    def name(self) -> str:
        return (
            "not_promoted" if self.verdict.refusal else "promoted" if self.promote else "registered"
        )


def run_job(
    request: Request,
    service: Service,
    folder: Path,
    run: Run,
    ranks: Ranks,
    say: Callable[[str], None],
) -> Outcome | None:
    """Returns None if it has stopped after a stage. Only the first rank calls this."""
    saved, request = _find_run(request, service.settings.home, say)
    database = service.models.database
    with saved.held():
        if request.out:
            require_writable(request.out)
        with run.bar("read"):
            record = saved.record
            is_resumed = record is not None and _may_resume(saved, record, request, service, say)
            if record and is_resumed:
                logs = saved.read(folder)
            else:
                flags = request.chosen, request.out, request.promote
                record = RunRecord.of(request.sources, database, *flags)
                logs = request.sources.read(database, folder, record.settings, say)
                saved.save(record, logs, request.parent)
        is_from_store = record.checksum is not None
        trained = pipeline.train_on(
            logs,
            record.settings | request.chosen,  # the device may have changed
            folder,
            run,
            parent=request.parent,
            is_from_store=is_from_store,
            until=request.until,
            ranks=ranks,
            say=say,
        )
        pipeline.dismiss(ranks)
        if trained is None:
            return None
        if request.out:
            trained.bundle.write(request.out)
        version = service.models.add(trained.bundle)
        outcome = Outcome(
            version=version,
            bundle=trained.bundle,
            out=request.out,
            promote=request.promote,
            is_unchanged=trained.bundle is request.parent,
        )
        if request.promote:
            is_partial = request.chosen.get("as_of") or request.chosen.get("since")
            is_whole_store = is_from_store and not (is_resumed or is_partial or logs[1])
            with run.bar("gate"):
                verdict = _gate(
                    service, version, logs, trained, is_whole_store, is_from_store, folder
                )
            outcome = replace(outcome, verdict=verdict)
        run.clean_up()
        saved.discard()
    return outcome


def _find_run(request: Request, home: Path, say: Callable[[str], None]) -> tuple[SavedRun, Request]:
    """`--resume` by itself means the latest run that was cut off, with all that it was told."""
    cut_off = SavedRun.cut_off(home)
    if request.resume and not request.names_a_run:
        if not (cut_off and (record := cut_off[0].record)):
            raise TutorTraceError("No run was cut off, so there is none to resume.")
        device = {name: value for name, value in request.chosen.items() if name == "device"}
        return cut_off[0], replace(
            request,
            chosen=record.chosen | device,
            parent=cut_off[0].parent,
            out=request.out or record.out,
            promote=request.promote or record.promote,
        )
    saved = SavedRun.of_command(home, request.sources, request.chosen, request.parent)
    if saved.record is None and cut_off:
        say(
            "Starting anew, since the run that was cut off had other files, settings or weights. "
            "`tutortrace train --resume` takes that one up."
        )
    elif saved.record is None and request.resume:
        say("Starting anew, since no run was cut off.")
    return saved, request


def _may_resume(
    saved: SavedRun,
    record: RunRecord,
    request: Request,
    service: Service,
    say: Callable[[str], None],
) -> bool:
    run, database = f"the run of {clock.to_iso(record.began)}", service.models.database
    if saved.has_lost_its_answers(record, database):
        cause = f"Students have been erased since {run} was cut off, and its answers with them."
        if request.resume:
            raise TutorTraceError(f"{cause} Train without --resume.")
        say(f"{cause} Starting anew.")
        return False
    if not request.resume and saved.is_outdated(record, request.sources, database):
        say(f"Answers or items have been changed since {run} was cut off. Starting anew.")
        return False
    say(f"Resuming {run}, on the answers that it began with.")
    return True


def _gate(
    service: Service,
    version: str,
    logs: Logs,
    trained: pipeline.Trained,
    is_whole_store: bool,
    is_from_store: bool,
    folder: Path,
) -> Verdict:
    log, test = logs
    if is_whole_store:  # which need be neither read nor replayed for the baseline again
        return promote_trained(service, version, log, baseline_replay=trained.baseline_replay)
    stored = Snapshot.of_store(service.models.database, folder / "gate")
    files = [each for each in (None if is_from_store else log, test) if each is not None]
    return promote_trained(service, version, stored, files)
