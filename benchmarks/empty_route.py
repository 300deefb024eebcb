"""The yardstick of HTTP overhead: a FastAPI route that does one indexed query."""

import sys

import sqlalchemy as sa
import uvicorn
from fastapi import FastAPI

from tutortrace.schemas.tables import students


def serve(url: str, port: int) -> None:
    app, engine = FastAPI(), sa.create_engine(url)
    query = sa.select(students.c.answers).where(students.c.student_id == sa.bindparam("id"))

    @app.post("/v1/predict")
    def count(body: dict[str, str]) -> dict[str, int]:
        with engine.connect() as connection:
            return {"answers": connection.execute(query, {"id": body["student_id"]}).scalar_one()}

    uvicorn.run(app, port=port, log_level="warning")


if __name__ == "__main__":
    serve(sys.argv[1], int(sys.argv[2]))
