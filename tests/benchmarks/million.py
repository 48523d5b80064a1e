"""A year of a large programme, put straight into PostgreSQL: 500 clinics, 500,000 visits, a million verdicts."""

from sqlalchemy import text

from appliance.protocol.messages import Status
from hub.programme.periods import Period, today
from tests.support import records
from tests.support.clinics import Clinic

CLINICS, VISITS = 500, 500_000
MARKS = [("microaneurysms", 0.1234, 0.5678, 0.0021)] * 12
# Of each 23 visits, 3 are referred, 3 go to a doctor and 1 is audited. Doctors are two weeks behind.
_STATEMENTS = (
    """CREATE TEMPORARY TABLE seed AS SELECT n, 'clinic-' || n % :clinics AS device, md5('visit' || n) AS visit,
           md5('patient' || n) AS patient, :end - (:visits - n) * 365.0 * 86400 / :visits - 1 AS at, n > 0.96 * :visits AS recent,
           CASE WHEN n % 23 < 3 THEN 'refer' WHEN n % 23 < 6 THEN 'review' ELSE 'routine' END AS said, n % 23 = 6 AS audited
       FROM generate_series(1, :visits) n""",
    """INSERT INTO verdicts (id, device, patient, visit, eye, outcome, result, reason, bundle, body, captured, why, chance, grade,
                             oedema_risk, referable_score, archive, withdrawn, urgent, patient_number, accession)
       SELECT md5(eye || n), device, patient, visit, eye, outcome, outcome, 'no_dr', 'default', :verdict, at,
              CASE WHEN outcome = 'review' THEN 'disputed' WHEN audited AND eye = 'left' THEN 'audit' END, 1, 0, 0.01234, 0.05678, false, false, false,
              CASE WHEN n % 5 = 0 THEN 'MRN-' || n END, CASE WHEN n % 5 = 0 THEN 'ACC-' || n END
       FROM seed, LATERAL (VALUES ('left', said), ('right', 'routine')) eyes (eye, outcome)""",
    "INSERT INTO visits (device, id, stream, patient, body, revision, received) SELECT device, visit, :stream, patient, :visit, 1, at FROM seed",
    """INSERT INTO results (device, id, patient, started, issued, changed, outcome, reason, status, urgent, unconfirmed, told, oedema,
                            left_eye, right_eye, left_grade, right_grade, left_by_doctor, right_by_doctor, findings, photographs,
                            waiting_since, deadline, turnaround, doctor, referral, due, patient_number)
       SELECT device, visit, patient, at, at, at, outcome, CASE WHEN outcome = 'refer' THEN 'disease' ELSE 'both_eyes_clear' END, 'preliminary',
              outcome <> 'routine' AND n % 7 = 0, false, true, false, outcome, 'routine', 0, 0, false, false, '', 2,
              CASE WHEN outcome = 'review' THEN at END, CASE WHEN outcome = 'review' THEN at + 14 * 86400 END,
              CASE WHEN said = 'review' AND NOT recent THEN n % 200000 END, CASE WHEN said = 'review' AND NOT recent THEN 'user' END,
              CASE WHEN outcome = 'refer' THEN CASE WHEN recent OR n % 11 = 0 THEN 'told' ELSE 'attended' END END,
              CASE WHEN outcome = 'refer' AND (recent OR n % 11 = 0) THEN to_timestamp(at)::date + 30 END, CASE WHEN n % 5 = 0 THEN 'MRN-' || n END
       FROM seed, LATERAL (SELECT CASE WHEN said = 'review' AND NOT recent THEN 'routine' ELSE said END AS outcome) final""",
    """INSERT INTO daily SELECT device, floor(at / 86400), 2 * count(*) - count(*) FILTER (WHERE said <> 'routine'),
           count(*) FILTER (WHERE said = 'refer'), count(*) FILTER (WHERE said = 'review'), 0, 0 FROM seed GROUP BY 1, 2""",
    """INSERT INTO cases (id, device, visit, eye, why, image_sha256, image_bytes, rank, captured, due, has_image, withdrawn, grade)
       SELECT md5('left' || n), device, visit, 'left', 'disputed', '', 1, n % 3, at, at + 14 * 86400, true, false, CASE WHEN NOT recent THEN n END
       FROM seed WHERE said = 'review' OR audited""",
    """INSERT INTO grades (n, verdict, doctor, note, at, findings, oedema, retake, saw_model, grade)
       SELECT grade, id, 'user', '', captured, '[]', false, false, false, 0 FROM cases WHERE grade IS NOT NULL""",
    """INSERT INTO orders (id, device, kind, subject, body, state, stood_in)
       SELECT id, device, 'review', id, '{}', 'done', false FROM cases WHERE grade IS NOT NULL""",
    "INSERT INTO audits SELECT md5('left' || n), device, floor(at / 86400), 20, false, n % 100 > 0 FROM seed WHERE audited",
    """INSERT INTO access_log (at, "user", action, subject)
       SELECT at, 'user', action, md5('left' || n) FROM seed, unnest(ARRAY['opened', 'fetched the photograph', 'graded']) action WHERE said = 'review' OR audited""",
    "UPDATE appliances SET last_seen = :end, status = :status",
)


def seed(database):
    """The year ends with this month, so that the overview has a whole month to count on any day."""
    values = {
        "clinics": CLINICS,
        "visits": VISITS,
        "end": Period.month_of(today(None), None).end,
        "stream": records.STREAM,
        "verdict": records.verdict(reason="disputed", why="disputed", marks=MARKS).model_dump_json(),
        "visit": Clinic().screen("one").take()[-1].model_dump_json(),
        "status": Status(device="x", online=True, stream=records.STREAM, bundle="default").model_dump_json(),
    }
    with database.write() as connection:
        for statement in _STATEMENTS:
            connection.execute(text(statement), values)
    with database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        connection.execute(text("VACUUM ANALYZE"))
