-- A database as schema version 1 left it, with one key (e2b_first) and one running sandbox.
CREATE TABLE api_keys (
  name TEXT PRIMARY KEY,
  sha256 TEXT NOT NULL UNIQUE
);
CREATE TABLE sandboxes (
  id TEXT PRIMARY KEY,
  template_id TEXT NOT NULL,
  access_token TEXT NOT NULL,
  slot INTEGER NOT NULL,
  vcpus INTEGER NOT NULL,
  memory_mib INTEGER NOT NULL,
  disk_mib INTEGER NOT NULL,
  started_at_ms BIGINT NOT NULL,
  end_at_ms BIGINT NOT NULL,
  metadata TEXT NOT NULL,
  idempotency_key TEXT,
  request_hash TEXT NOT NULL,
  end_reason TEXT
);
CREATE UNIQUE INDEX by_idempotency_key ON sandboxes (idempotency_key)
  WHERE idempotency_key IS NOT NULL;
CREATE TABLE template_use (
  template_id TEXT PRIMARY KEY,
  sandboxes BIGINT NOT NULL,
  last_at_ms BIGINT NOT NULL
);
CREATE TRIGGER count_template_use AFTER INSERT ON sandboxes BEGIN
  INSERT INTO template_use VALUES (NEW.template_id, 1, NEW.started_at_ms)
  ON CONFLICT DO UPDATE SET sandboxes = sandboxes + 1, last_at_ms = NEW.started_at_ms;
END;
INSERT INTO api_keys VALUES ('env', '14d69f81433f9c6b9a1138e7dfb2e896313d90691df96c307fd65730a6a9fbd2');
INSERT INTO sandboxes VALUES ('a', 'base', 'token', 7, 2, 512, 1024, 1700000000001, 1700000300001,
  '{"it''s":"\"; DROP TABLE sandboxes; é"}', 'key', '', NULL);
PRAGMA user_version = 1;
