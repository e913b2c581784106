BEGIN TRANSACTION;
CREATE TABLE consumers (
    id INTEGER PRIMARY KEY, owner TEXT NOT NULL, role TEXT NOT NULL, scope TEXT NOT NULL, name TEXT NOT NULL,
    filter TEXT NOT NULL, start INTEGER NOT NULL, position INTEGER NOT NULL,
    state TEXT NOT NULL DEFAULT '{}', active DOUBLE PRECISION NOT NULL,
    missed INTEGER NOT NULL DEFAULT 0, wakes INTEGER NOT NULL DEFAULT 0,
    UNIQUE (owner, role, scope, name)
);
INSERT INTO "consumers" VALUES(1,'','agent','','clerk','{"consumer":"clerk","scope":"","also":[],"own":[],"sensors":[],"types":["order.*"],"acts":false}',0,5,'{"agent":"{\"orders\":3}","trouble":"","retries":{"error":"","failed_at":0.0,"wait":0.0,"outages":0,"free":false,"portion":0,"suspect":0,"failures":0,"times":[]}}',1.79877794667674922946e+09,0,0);
INSERT INTO "consumers" VALUES(4,'','agent','','ledger','{"consumer":"ledger","scope":"","also":null,"own":[],"sensors":[],"types":["order.*"],"acts":false}',0,5,'{"retries":{"error":"","failed_at":0.0,"wait":0.0,"outages":0,"free":false,"portion":0,"suspect":0,"failures":0,"times":[]},"trouble":""}',1.79877794675387573243e+09,0,0);
CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL);
INSERT INTO "counters" VALUES('version',1);
INSERT INTO "counters" VALUES('sequence',5);
INSERT INTO "counters" VALUES('id',4);
INSERT INTO "counters" VALUES('orders',0);
INSERT INTO "counters" VALUES('runs',1);
INSERT INTO "counters" VALUES('wakes',0);
CREATE TABLE declarations (
    section TEXT NOT NULL, scope TEXT NOT NULL, name TEXT NOT NULL, node TEXT NOT NULL,
    digest TEXT NOT NULL, fingerprint TEXT NOT NULL, able INTEGER NOT NULL,
    PRIMARY KEY (section, scope, name, node)
);
CREATE TABLE fact_ids (
    owner TEXT NOT NULL, scope TEXT NOT NULL, source TEXT NOT NULL, id TEXT NOT NULL,
    seen DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (owner, scope, source, id)
) WITHOUT ROWID;
INSERT INTO "fact_ids" VALUES('','','/emit','A',1.79877794672599220274e+09);
INSERT INTO "fact_ids" VALUES('','','/emit','B',1.79877794673597788807e+09);
CREATE TABLE gate_keys (
    sensor INTEGER NOT NULL, key TEXT NOT NULL, state TEXT NOT NULL, PRIMARY KEY (sensor, key)
);
INSERT INTO "gate_keys" VALUES(2,'"aim"','"80c4d3d81220efefae7cb2ebc03eb694"');
INSERT INTO "gate_keys" VALUES(2,'"condition:"','{"fired_at":1798777946.7155504,"deferred":[],"active":true,"at":1798777946.7155504}');
CREATE TABLE leases (
    section TEXT NOT NULL, scope TEXT NOT NULL, name TEXT NOT NULL, node TEXT NOT NULL,
    epoch INTEGER NOT NULL,
    PRIMARY KEY (section, scope, name)
);
CREATE TABLE memos (node TEXT NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (node, name));
CREATE TABLE nodes (
    name TEXT PRIMARY KEY, instance TEXT NOT NULL, since DOUBLE PRECISION NOT NULL,
    seen DOUBLE PRECISION NOT NULL, until DOUBLE PRECISION NOT NULL, report TEXT NOT NULL,
    missed INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE receipts (
    sequence INTEGER NOT NULL, consumer INTEGER NOT NULL, outcome TEXT NOT NULL,
    time DOUBLE PRECISION NOT NULL, detail TEXT NOT NULL, open INTEGER NOT NULL,
    PRIMARY KEY (sequence, consumer)
) WITHOUT ROWID;
INSERT INTO "receipts" VALUES(3,1,'told',1.79877794673782205581e+09,'',0);
INSERT INTO "receipts" VALUES(3,4,'told',1.79877794677013945574e+09,'',0);
INSERT INTO "receipts" VALUES(4,1,'told',1.79877794675969862941e+09,'',0);
INSERT INTO "receipts" VALUES(4,4,'offered',1.79877794676319980619e+09,'',1);
INSERT INTO "receipts" VALUES(5,1,'told',1.79877794677105283735e+09,'',0);
INSERT INTO "receipts" VALUES(5,4,'offered',1.79877794676319980619e+09,'',1);
CREATE TABLE runs (
    sensor INTEGER NOT NULL, number INTEGER NOT NULL, time DOUBLE PRECISION NOT NULL, run TEXT NOT NULL,
    PRIMARY KEY (sensor, number)
);
INSERT INTO "runs" VALUES(2,1,1.79877794671569943424e+09,'{"time":1798777946.7156994,"error":"","output":"","remarks":[],"decisions":[{"key":null,"reading":{"value":95},"reason":"it became true","fired":true,"level":95,"threshold":90.0,"refractory_until":null},{"key":null,"reading":{"type":"meter.read","data":{"count":1}},"reason":"a fact passes ungated","fired":true,"level":null,"threshold":null,"refractory_until":null}],"signals":[1,2]}');
CREATE TABLE sensor_states (sensor INTEGER PRIMARY KEY, kind TEXT NOT NULL, state TEXT NOT NULL);
INSERT INTO "sensor_states" VALUES(2,'Meter','1');
CREATE TABLE sensors (
    id INTEGER PRIMARY KEY, owner TEXT NOT NULL, scope TEXT NOT NULL, name TEXT NOT NULL,
    epoch INTEGER NOT NULL DEFAULT 0, fingerprint TEXT NOT NULL DEFAULT '',
    health TEXT NOT NULL DEFAULT '{}',
    duplicates INTEGER NOT NULL DEFAULT 0, paused_until DOUBLE PRECISION NOT NULL DEFAULT 0,
    retired INTEGER NOT NULL DEFAULT 0, started INTEGER NOT NULL DEFAULT 0,
    armed INTEGER NOT NULL DEFAULT 0, parting TEXT NOT NULL DEFAULT '',
    UNIQUE (scope, name, owner)
);
INSERT INTO "sensors" VALUES(2,'','','meter',3,'c01e04834c5c9e1b277e1f1d21434df5','{"runs":1,"failures":0,"streak":0,"last_run":1798777946.7155504,"last_error":"","last_error_time":null,"last_reading":"meter.read"}',0,0.0,0,1,0,'');
CREATE TABLE signals (
    sequence INTEGER PRIMARY KEY, stored DOUBLE PRECISION NOT NULL, cancelled INTEGER NOT NULL DEFAULT 0,
    imported INTEGER NOT NULL DEFAULT 0, node TEXT NOT NULL, owner TEXT NOT NULL,
    scope TEXT NOT NULL, target TEXT NOT NULL, maker TEXT NOT NULL,
    source TEXT NOT NULL, id TEXT NOT NULL, type TEXT NOT NULL, time DOUBLE PRECISION NOT NULL,
    attention INTEGER NOT NULL, subject TEXT, summary TEXT NOT NULL, note TEXT NOT NULL, data TEXT
);
INSERT INTO "signals" VALUES(1,1.79877794671577811245e+09,0,0,'','','','','','/sensor/meter','8d17ffd6044387f8-1','condition.met',1.79877794671555042271e+09,2,NULL,'95 is above 90','','{"value":95}');
INSERT INTO "signals" VALUES(2,1.79877794671577811245e+09,0,0,'','','','','','/sensor/meter','8d17ffd6044387f8-2','meter.read',1.79877794671555042271e+09,2,NULL,'meter.read','','{"count":1}');
INSERT INTO "signals" VALUES(3,1.79877794672599220274e+09,0,0,'','','','','','/emit','A','order.made',1.79877794672599220274e+09,2,NULL,'order.made','',NULL);
INSERT INTO "signals" VALUES(4,1.79877794673597788807e+09,0,0,'','','','','','/emit','B','order.made',1.79877794673597788807e+09,2,NULL,'order.made','',NULL);
INSERT INTO "signals" VALUES(5,1.79877794674469494813e+09,0,0,'','','','','','/emit','788a1af323d01ceb-5','order.paid',1.79877794674469494813e+09,2,NULL,'order.paid','',NULL);
CREATE INDEX signals_by_source ON signals (source, sequence);
CREATE INDEX signals_by_type ON signals (type, attention, sequence);
CREATE INDEX open_receipts ON receipts (consumer, outcome, sequence) WHERE open = 1;
COMMIT;
