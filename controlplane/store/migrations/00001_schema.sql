-- This is SQLite's dialect. postgres_schema.go says what it can translate.

-- The log. `entry` is the leaf; `tag` is a MAC of it under the log's key.
CREATE TABLE entries (
    position   INTEGER PRIMARY KEY,
    entry      BLOB NOT NULL,
    attributes BLOB,
    tag        INTEGER NOT NULL
) STRICT;

-- One row for each transaction that grew the log to `size`. `hashes` holds the
-- tree's new nodes in tlog's storage order. Pruning leaves these rows.
CREATE TABLE commits (
    size       INTEGER PRIMARY KEY,
    time       INTEGER NOT NULL,
    version    INTEGER NOT NULL,
    checkpoint TEXT NOT NULL,
    hashes     BLOB NOT NULL
) STRICT;

-- The entries that record what admins did, which are never pruned. A change has
-- the version that it made; a pruning has the position that it pruned up to; a
-- refused call has neither.
CREATE TABLE changes (
    position      INTEGER PRIMARY KEY,
    version       INTEGER UNIQUE,
    pruned_before INTEGER UNIQUE
) STRICT;

-- Every version of every resource. A deletion has no body.
CREATE TABLE resources (
    kind    TEXT NOT NULL,
    name    TEXT NOT NULL,
    version INTEGER NOT NULL,
    created INTEGER NOT NULL,
    body    BLOB,
    PRIMARY KEY (kind, name, version)
) STRICT;
CREATE INDEX resources_by_version ON resources (version);

-- Keys and secrets, encrypted under the key file.
CREATE TABLE sealed (
    purpose TEXT NOT NULL,
    name    TEXT NOT NULL,
    updated INTEGER NOT NULL,
    value   BLOB NOT NULL,
    PRIMARY KEY (purpose, name)
) STRICT;

-- Here and below, `mac` is of the row, under the key file. See mac.go.
CREATE TABLE tokens (
    hash    BLOB PRIMARY KEY,
    name    TEXT NOT NULL UNIQUE,
    role    TEXT NOT NULL,
    gateway TEXT NOT NULL,
    author  TEXT NOT NULL,
    created INTEGER NOT NULL,
    mac     BLOB
) STRICT;

-- Access requests, which are grants once approved. `body` is an AccessRequest, and
-- the columns before it are for finding one. `announce` is when next to try its
-- webhook, and null when there is nothing more to try.
CREATE TABLE requests (
    id       TEXT PRIMARY KEY,
    gateway  TEXT NOT NULL,
    caller   BLOB NOT NULL,
    binding  BLOB NOT NULL,
    state    TEXT NOT NULL,
    expires  INTEGER NOT NULL,
    body     BLOB NOT NULL,
    announce INTEGER,
    attempts INTEGER NOT NULL DEFAULT 0,
    mac      BLOB
) STRICT;
CREATE INDEX requests_by_binding ON requests (binding, expires);
CREATE INDEX requests_by_caller ON requests (caller, state, expires);
CREATE INDEX requests_by_state ON requests (state, expires);
CREATE INDEX requests_by_expiry ON requests (expires);
CREATE INDEX requests_to_announce ON requests (announce, gateway) WHERE announce IS NOT NULL;

-- Sign-ins from clients. `token_hash` is of the one code or refresh token that is
-- good, and null once the family has ended. Only replicas read `sealed`.
CREATE TABLE families (
    gateway    TEXT NOT NULL,
    id         TEXT NOT NULL,
    token_hash BLOB,
    sealed     TEXT NOT NULL,
    expires    INTEGER NOT NULL,
    mac        BLOB,
    PRIMARY KEY (gateway, id)
) STRICT;
CREATE INDEX families_by_expiry ON families (expires);

-- The codes and tokens of people who sign in to the admin API, by their hashes.
CREATE TABLE sessions (
    hash    BLOB PRIMARY KEY,
    kind    TEXT NOT NULL,
    author  TEXT NOT NULL,
    expires INTEGER NOT NULL,
    body    BLOB NOT NULL,
    mac     BLOB
) STRICT;

-- Browsers that are signed in to the console, and links that sign one in, by the hashes
-- of their secrets. `sealed` is encrypted under the secret, which is not kept.
CREATE TABLE console_sessions (
    hash    BLOB PRIMARY KEY,
    sealed  BLOB NOT NULL,
    expires INTEGER NOT NULL,
    mac     BLOB
) STRICT;

-- People's accounts at MCP servers. `tokens` is encrypted under the key file.
-- Until `leased`, one controller has the sole right to refresh them.
CREATE TABLE connections (
    server    TEXT NOT NULL,
    issuer    TEXT NOT NULL,
    subject   TEXT NOT NULL,
    provider  TEXT NOT NULL,
    created   INTEGER NOT NULL,
    refreshed INTEGER NOT NULL,
    leased    INTEGER NOT NULL,
    tokens    BLOB NOT NULL,
    PRIMARY KEY (server, issuer, subject)
) STRICT;

-- The roster: each run of a replica that any controller has lately heard from.
CREATE TABLE replicas (
    id        BLOB PRIMARY KEY,
    about     BLOB,
    confirmed INTEGER NOT NULL,
    seen      INTEGER NOT NULL,
    stopped   INTEGER NOT NULL
) STRICT;

-- Times before which no change is made, so that a replica that is behind can catch up.
CREATE TABLE respites (
    ends INTEGER PRIMARY KEY
) STRICT;

-- What package index writes behind the commit.
CREATE TABLE segments (
    start    INTEGER PRIMARY KEY,
    stop     INTEGER NOT NULL,
    first_id INTEGER NOT NULL,
    last_id  INTEGER NOT NULL
) STRICT;
CREATE TABLE postings (id INTEGER PRIMARY KEY, data BLOB NOT NULL) STRICT;
CREATE TABLE owners (id INTEGER PRIMARY KEY, data BLOB NOT NULL) STRICT;

-- A row that is written and deleted, to learn whether a full disk has room again.
CREATE TABLE probe (id INTEGER PRIMARY KEY, filler BLOB NOT NULL) STRICT;

CREATE TRIGGER entries_no_update BEFORE UPDATE ON entries
BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;

CREATE TRIGGER entries_no_delete BEFORE DELETE ON entries
WHEN OLD.position >= (SELECT coalesce(max(pruned_before), 0) FROM changes)
    OR EXISTS (SELECT 1 FROM changes WHERE position = OLD.position)
BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;

-- REPLACE deletes a row without running its delete triggers.
CREATE TRIGGER entries_no_replace BEFORE INSERT ON entries
WHEN NEW.position <= (SELECT max(position) FROM entries)
BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
CREATE TRIGGER commits_no_replace BEFORE INSERT ON commits
WHEN NEW.size <= (SELECT max(size) FROM commits)
BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;

CREATE TRIGGER commits_no_update BEFORE UPDATE ON commits
BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;

CREATE TRIGGER commits_no_delete BEFORE DELETE ON commits
BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;

CREATE TRIGGER changes_no_update BEFORE UPDATE ON changes
BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;

CREATE TRIGGER changes_no_delete BEFORE DELETE ON changes
BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;

CREATE TRIGGER resources_no_update BEFORE UPDATE ON resources
BEGIN SELECT RAISE(ABORT, 'every version of a resource is kept'); END;

CREATE TRIGGER resources_no_delete BEFORE DELETE ON resources
BEGIN SELECT RAISE(ABORT, 'every version of a resource is kept'); END;
