-- `who` is a keyed hash of a person's id. All that outlives an erasure is filed under it.
CREATE TABLE settings (name TEXT PRIMARY KEY, value) WITHOUT ROWID;

-- No number is used twice, so a reply that was begun before an erasure finds nothing to write to.
CREATE TABLE profiles (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    who BLOB NOT NULL UNIQUE,
    facts BLOB NOT NULL DEFAULT '{}',
    stage TEXT,
    seen INTEGER NOT NULL
);

CREATE TABLE plans (who BLOB PRIMARY KEY, plan TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE actions (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    who BLOB NOT NULL,
    action TEXT NOT NULL,
    time TEXT NOT NULL,
    code TEXT NOT NULL,
    user TEXT,
    UNIQUE (who, action)
);

CREATE TABLE counts (day INTEGER, key BLOB, count INTEGER NOT NULL, PRIMARY KEY (day, key)) WITHOUT ROWID;
