"""Logs that hold an answer in several rows: pasted twice, or once for each skill or option.

Kept apart, the copies would show a model the outcome that it is asked to predict.
"""

import duckdb

from tutortrace.schemas.records import Answer

SAME_ANSWER = "student_id, item_id, correct, score, timestamp, elapsed_ms, group_id, event_id"
OPTION_SHARE = 0.9  # of the answers to an item with options; true second attempts are rarer
COPY_SHARE = 0.1  # of all rows; fewer copies could be a coincidence


def merge_skill_rows(db: duckdb.DuckDBPyConnection) -> int:
    """Leaves one row in `parsed` for each answer, with all its skills. Returns rows deleted.

    The rows of an answer agree in all but the skill. Without timestamps they also follow each
    other. A skill that comes again starts the next attempt.
    """
    single = r"problem IS NULL AND NOT regexp_matches(skills, '^\[|;')"
    several = (
        f"SELECT item_id FROM parsed WHERE {single} GROUP BY 1 HAVING min(skills) != max(skills)"
    )
    if not db.execute(f"{several} LIMIT 1").fetchall():
        return 0
    db.execute(
        f"""CREATE TABLE merged AS
        WITH runs AS (
            SELECT *, if(timestamp IS NULL AND event_id IS NULL,
                row_number() OVER (PARTITION BY student_id ORDER BY position)
                - row_number() OVER (PARTITION BY {SAME_ANSWER} ORDER BY position), 0) AS run
            FROM parsed),
        attempts AS (
            SELECT *, row_number() OVER (PARTITION BY {SAME_ANSWER}, run, skills ORDER BY position)
                AS attempt
            FROM runs WHERE {single})
        SELECT min(position) AS kept, list(position) AS positions,
            string_agg(skills, ';' ORDER BY position) AS skills
        FROM attempts GROUP BY {SAME_ANSWER}, run, attempt HAVING count(*) > 1;
        UPDATE parsed SET skills = merged.skills FROM merged WHERE position = kept"""
    )
    copies = (
        "SELECT copy FROM (SELECT kept, unnest(positions) AS copy FROM merged) WHERE copy != kept"
    )
    ((count,),) = db.execute(f"DELETE FROM parsed WHERE position IN ({copies})").fetchall()
    db.execute("DROP TABLE merged")
    return count


def merge_option_rows(db: duckdb.DuckDBPyConnection) -> int:
    """Keeps the first row of each untimed answer, if the log as a whole has a row for each option.

    Returns the number of rows deleted. An answer's rows follow each other.
    """
    db.execute(
        """CREATE VIEW runs AS
        SELECT position, student_id, item_id, hash(correct, score, elapsed_ms) AS outcome,
            hash(group_id, row_number() OVER (PARTITION BY student_id ORDER BY position)
                - row_number() OVER (PARTITION BY student_id, item_id ORDER BY position)) AS run
        FROM parsed WHERE problem IS NULL AND event_id IS NULL AND timestamp IS NULL;
        CREATE TABLE attempts AS
        SELECT student_id, item_id, run, min(position) AS kept,
            if(min(outcome) = max(outcome), count(*) - 1, 0) AS copies
        FROM runs GROUP BY student_id, item_id, run"""
    )
    # One student's repeats could be anything, so only items that several answered are evidence.
    ((share, copies, rows),) = db.execute(
        """SELECT avg((copies > 0)::INT), sum(copies), (SELECT count(*) FROM parsed)
        FROM attempts WHERE item_id IN (SELECT item_id FROM attempts GROUP BY 1
            HAVING max(copies) > 0 AND min(student_id) != max(student_id))"""
    ).fetchall()
    count = 0
    if share and share >= OPTION_SHARE and copies >= COPY_SHARE * rows:
        ((count,),) = db.execute(
            """DELETE FROM parsed WHERE position IN (
                SELECT position FROM runs JOIN attempts USING (student_id, item_id, run)
                WHERE copies > 0 AND position != kept)"""
        ).fetchall()
    db.execute("DROP TABLE attempts; DROP VIEW runs")
    return count


def drop_duplicates(db: duckdb.DuckDBPyConnection) -> int:
    """Keeps the first row of each answer. Returns the number of rows deleted.

    Rows are one answer if they share an event_id, or else their item, moment and marks.
    """
    differs = " OR ".join(f"parsed.{field} != original.{field}" for field in Answer._fields)
    db.execute(
        f"""CREATE TABLE resends AS
        SELECT parsed.position, coalesce({differs}, false) AS differs
        FROM (SELECT min(position) AS position FROM parsed
            WHERE event_id IS NOT NULL AND problem IS NULL
            GROUP BY student_id, event_id HAVING count(*) > 1) AS firsts
        JOIN parsed AS original USING (position)
        JOIN parsed USING (student_id, event_id)
        WHERE parsed.position > original.position AND parsed.problem IS NULL;
        UPDATE parsed SET problem = 'its event_id is that of a different, earlier answer'
        WHERE position IN (SELECT position FROM resends WHERE differs)"""
    )
    ((count,),) = db.execute(
        """DELETE FROM parsed WHERE position IN (
            SELECT position FROM resends WHERE NOT differs UNION ALL
            SELECT position FROM parsed WHERE timestamp IS NOT NULL AND problem IS NULL
            QUALIFY event_id IS NULL AND row_number() OVER (
                PARTITION BY student_id, item_id, timestamp, correct, is_blank, rating,
                    coalesce(score, correct::DOUBLE)
                ORDER BY event_id IS NULL, position) > 1)"""
    ).fetchall()
    return int(count)
