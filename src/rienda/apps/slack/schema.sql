-- Every message that was acknowledged. Its body goes when it is settled; the row stays, to know a second delivery.
CREATE TABLE messages (
    channel TEXT NOT NULL,
    ts TEXT NOT NULL,
    thread TEXT NOT NULL,
    received INTEGER NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('waiting', 'answered', 'done', 'dropped')),
    attempts INTEGER NOT NULL DEFAULT 0,
    body BLOB,
    PRIMARY KEY (channel, ts)
);
CREATE INDEX threads ON messages (channel, thread);
CREATE INDEX ages ON messages (received);

-- What is to be posted for a message. A post that is 'sending' may or may not have reached Slack.
CREATE TABLE posts (
    key TEXT PRIMARY KEY,
    cause TEXT NOT NULL,
    channel TEXT NOT NULL,
    thread TEXT,
    text TEXT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('unsent', 'sending', 'sent'))
);
CREATE INDEX causes ON posts (cause);

-- Each request is added as it ends.
CREATE TABLE spending (
    partner TEXT NOT NULL,
    month TEXT NOT NULL,
    usd REAL NOT NULL,
    PRIMARY KEY (partner, month)
);
