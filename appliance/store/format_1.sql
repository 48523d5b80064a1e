-- Format 1. Columns named `at` hold the steady clock (clock.py), never the wall clock.
CREATE TABLE meta (key TEXT PRIMARY KEY, value) WITHOUT ROWID;

-- Files already dealt with. The key is a keyed hash of the path, so erasing a patient leaves no name here.
CREATE TABLE files (
    key INTEGER PRIMARY KEY,
    signature INTEGER,  -- of size and times; null while the file still waits
    archive INTEGER NOT NULL DEFAULT 0,
    tries INTEGER NOT NULL DEFAULT 0,  -- runs that began this file and never finished it
    capture TEXT,
    sha256 TEXT,
    size INTEGER,
    unfinished INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE captures (
    n INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    sha256 TEXT,
    stem INTEGER NOT NULL,  -- key of the path without its extension, which twins share
    file TEXT NOT NULL,
    patient TEXT,
    patient_id TEXT,
    patient_name TEXT,
    visit TEXT,
    taken REAL,  -- the camera's time
    at REAL NOT NULL,
    archive INTEGER NOT NULL,
    replaced INTEGER NOT NULL DEFAULT 0,
    verdict TEXT NOT NULL
);
CREATE INDEX captures_by_sha256 ON captures (sha256);
CREATE INDEX captures_by_stem ON captures (stem);
CREATE INDEX captures_by_patient ON captures (patient, taken);
CREATE INDEX captures_by_visit ON captures (visit);
CREATE INDEX captures_live ON captures (archive, n);

CREATE TABLE visits (
    id TEXT PRIMARY KEY,
    patient TEXT NOT NULL,
    at REAL NOT NULL,  -- of its latest photograph
    closed INTEGER NOT NULL DEFAULT 0,
    next_look REAL,  -- when time alone will change it
    changed_at REAL,
    body TEXT
);
CREATE INDEX visits_due ON visits (next_look) WHERE next_look IS NOT NULL;
CREATE INDEX visits_by_change ON visits (changed_at);

CREATE TABLE reviews (verdict TEXT PRIMARY KEY, at REAL NOT NULL, body TEXT NOT NULL);
CREATE INDEX reviews_by_time ON reviews (at);
CREATE TABLE orders (id TEXT PRIMARY KEY) WITHOUT ROWID;  -- already acted on
CREATE TABLE erased (id TEXT PRIMARY KEY) WITHOUT ROWID;

-- Every sequenced message ever made. The stream and seq are stamped on when it is sent.
CREATE TABLE outbox (
    seq INTEGER PRIMARY KEY,
    kind TEXT NOT NULL,
    subject TEXT,
    made REAL NOT NULL,  -- wall clock, for `fundusbox replay` alone
    sent INTEGER NOT NULL DEFAULT 0,
    body TEXT NOT NULL
);
CREATE INDEX outbox_unsent ON outbox (seq) WHERE sent = 0;
CREATE INDEX outbox_by_subject ON outbox (subject);

-- Pictures in the state folder: flagged copies in spool/, and files received over DICOM in inbox/.
CREATE TABLE kept (
    path TEXT PRIMARY KEY,
    capture TEXT NOT NULL,
    bytes INTEGER NOT NULL,
    at REAL NOT NULL,
    rank INTEGER,  -- of a flagged copy in the upload order; null for others
    uploaded INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX kept_by_capture ON kept (capture);
CREATE INDEX kept_to_upload ON kept (rank, at) WHERE rank IS NOT NULL AND uploaded = 0;
