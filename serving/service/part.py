"""What the parts of the service share."""

from tutortrace.serving.worker import Worker


class ServicePart:
    def __init__(self, worker: Worker) -> None:
        self.worker, self.database, self.settings = worker, worker.database, worker.settings

    def stored_id(self, student_id: str) -> str:
        return self.worker.stored_ids([student_id])[student_id]
