-- Format 2: patients, the operator's corrections, and what each patient was told.
CREATE TABLE patients (
    id TEXT PRIMARY KEY,  -- the pseudonym
    number TEXT NOT NULL,
    name TEXT,
    telephone TEXT,
    birth_year INTEGER,  -- from an age that the operator typed
    tagged_name TEXT,  -- these three as DICOM tags gave them, to tell apart two people with one number
    birth_date TEXT,
    issuer TEXT,
    acuity_left TEXT,  -- noted before the first photograph; the visit takes them over
    acuity_right TEXT,
    acuity_at REAL,
    words TEXT NOT NULL  -- what a search looks through
) WITHOUT ROWID;

CREATE TABLE history (
    n INTEGER PRIMARY KEY,
    made REAL NOT NULL,  -- wall clock, only to be shown
    what TEXT NOT NULL,
    patient TEXT,
    capture TEXT,
    detail TEXT,  -- a code or a date
    remark TEXT  -- the operator's own words
);
CREATE INDEX history_by_patient ON history (patient);
CREATE INDEX history_by_capture ON history (capture) WHERE capture IS NOT NULL;

-- Visits whose photographs are still to be made ready for a doctor: by an order, or with '' as a fellow eye.
CREATE TABLE errands (visit TEXT NOT NULL, request TEXT NOT NULL, PRIMARY KEY (visit, request)) WITHOUT ROWID;

-- What tuning needs of the latest gradable live photographs. See `Reading` in screening/tuning.py.
CREATE TABLE readings (
    n INTEGER PRIMARY KEY,
    capture TEXT NOT NULL UNIQUE,
    camera TEXT NOT NULL,
    bundle TEXT NOT NULL,
    score REAL NOT NULL,
    highest REAL NOT NULL,
    lowest REAL NOT NULL,
    held INTEGER NOT NULL,
    chance REAL  -- with which it was sent to a doctor; null if it was not
);
CREATE INDEX readings_by_camera ON readings (camera, bundle, n);
-- Each camera's calibrations under one bundle: a `Record` of cameras.py.
CREATE TABLE cameras (camera TEXT NOT NULL, bundle TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (bundle, camera));

-- The verdict never changes. `patient`, `visit` and these say where the photograph is filed now.
ALTER TABLE captures ADD eye TEXT;  -- null: as the verdict says
ALTER TABLE captures ADD eye_conflict INTEGER;
ALTER TABLE captures ADD withdrawn INTEGER NOT NULL DEFAULT 0;
ALTER TABLE captures ADD revision INTEGER NOT NULL DEFAULT 0;
ALTER TABLE captures ADD question TEXT;  -- what the operator must settle
ALTER TABLE captures ADD named TEXT;  -- the patient whom the file names
ALTER TABLE captures ADD birth_date TEXT;
ALTER TABLE captures ADD issuer TEXT;
ALTER TABLE captures ADD accession TEXT;
ALTER TABLE captures ADD pixels TEXT;  -- a hash of the decoded picture
ALTER TABLE captures ADD sent_later INTEGER NOT NULL DEFAULT 0;
-- For a photograph outside any visit, as the same columns of `visits`.
ALTER TABLE captures ADD told TEXT;
ALTER TABLE captures ADD rank INTEGER;
ALTER TABLE captures ADD next_look REAL;

ALTER TABLE visits ADD day TEXT;
ALTER TABLE visits ADD acuity_left TEXT;
ALTER TABLE visits ADD acuity_right TEXT;
ALTER TABLE visits ADD told TEXT;  -- the result that the patient was last told
ALTER TABLE visits ADD news INTEGER NOT NULL DEFAULT 0;  -- a doctor has written since
ALTER TABLE visits ADD booked_for TEXT;
ALTER TABLE visits ADD booked_at TEXT;
ALTER TABLE visits ADD dismissed TEXT NOT NULL DEFAULT '';  -- tasks that the operator gave up on
ALTER TABLE visits ADD task TEXT;
ALTER TABLE visits ADD task_due TEXT;
ALTER TABLE visits ADD rank INTEGER;  -- in the to-do list; null if it is not there

-- A random number for each message. A message's `link` is its mark XOR the one before.
ALTER TABLE outbox ADD mark INTEGER NOT NULL DEFAULT 0;
ALTER TABLE orders ADD ack INTEGER NOT NULL DEFAULT 0;  -- the seq of its latest acknowledgement
CREATE INDEX reviews_by_order ON reviews (json_extract(body, '$.id'));

INSERT INTO patients (id, number, name, tagged_name, words)
SELECT patient, number, name, name, searchable(number || ' ' || coalesce(name, '')) FROM (
    SELECT patient, coalesce(min(patient_id), '') AS number, max(patient_name) AS name
    FROM captures WHERE patient IS NOT NULL GROUP BY patient
);
UPDATE captures SET named = patient WHERE patient IS NOT NULL;

-- Format 1 did not record what a patient was told. Assume: the result that stood while they were at the camera.
-- Setting `next_look` has the daemon work each one out again.
UPDATE visits SET
    next_look = 0,
    day = date(json_extract(body, '$.started_at'), 'localtime'),
    told = CASE
        WHEN json_extract(body, '$.outcome') = 'incomplete' THEN NULL
        WHEN json_extract(body, '$.outcome') != 'refer' THEN iif(
            changed_at > at + 60 AND changed_at > (SELECT max(at) FROM visits) - 30 * 86400,
            'review', json_extract(body, '$.outcome'))
        WHEN json_extract(body, '$.reason') = 'disease' THEN iif(json_extract(body, '$.urgent'), 'urgent', 'refer')
    END;
UPDATE captures SET
    next_look = iif(json_extract(verdict, '$.outcome') = 'review' OR id IN (SELECT verdict FROM reviews), 0, NULL),
    told = iif(
        json_extract(verdict, '$.outcome') = 'refer' AND json_extract(verdict, '$.priority') = 'urgent',
        'urgent', json_extract(verdict, '$.outcome'))
WHERE visit IS NULL;

CREATE INDEX captures_by_pixels ON captures (pixels) WHERE pixels IS NOT NULL;
CREATE INDEX captures_by_named ON captures (named) WHERE named IS NOT NULL;
CREATE INDEX captures_in_question ON captures (n) WHERE question IS NOT NULL;
CREATE INDEX captures_waiting ON captures (rank, n DESC) WHERE rank IS NOT NULL;
CREATE INDEX captures_due ON captures (next_look) WHERE next_look IS NOT NULL;
CREATE INDEX captures_loose ON captures (taken) WHERE visit IS NULL;
CREATE INDEX visits_by_patient ON visits (patient);
CREATE INDEX visits_by_day ON visits (day, at);
CREATE INDEX visits_by_time ON visits (at);
CREATE INDEX visits_to_do ON visits (rank, task_due) WHERE rank IS NOT NULL;
CREATE INDEX visits_by_task ON visits (task, task_due) WHERE task IS NOT NULL;
CREATE INDEX kept_by_time ON kept (at);
DROP INDEX visits_by_change;
DROP INDEX reviews_by_time
