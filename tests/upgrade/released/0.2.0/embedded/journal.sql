BEGIN TRANSACTION;
CREATE TABLE consumer_runs (
            consumer INTEGER NOT NULL, number INTEGER NOT NULL, ended DOUBLE PRECISION,
            first_signal INTEGER NOT NULL, last_signal INTEGER NOT NULL, record TEXT NOT NULL,
            PRIMARY KEY (consumer, number)
        );
CREATE TABLE consumers (
            id INTEGER PRIMARY KEY, owner TEXT NOT NULL, role TEXT NOT NULL,
            scope TEXT NOT NULL, name TEXT NOT NULL,
            filter TEXT NOT NULL, start INTEGER NOT NULL, position INTEGER NOT NULL,
            state TEXT NOT NULL DEFAULT '{}', active DOUBLE PRECISION NOT NULL,
            missed INTEGER NOT NULL DEFAULT 0, wakes INTEGER NOT NULL DEFAULT 0,
            UNIQUE (owner, role, scope, name)
        );
INSERT INTO "consumers" VALUES(1,'','agent','','clerk','{"consumer":"clerk","scope":"","also":[],"own":[],"sensors":[],"types":["order.*"],"acts":false}',0,6,'{"governor":{"wakes":[1800000000.0,1800000200.0],"urgent":[],"noticed":{"day":1800000200.0},"told":[768480544],"senders":{"/emit order.made":[1.993,1800000200.0]}},"retries":{"error":"","failed_at":1800000006.0,"wait":0.0,"asked_to_wait":false,"outages":0,"streak":0,"announced":false,"free":false,"portion":0,"suspect":3,"failures":0,"times":[1800000001.0,1800000006.0]},"breaker":{"head":0,"started":0.0,"ended":0.0,"ended_head":0,"running":false,"took":0,"suspects":{}},"first":[],"interrupted":[],"trouble":"","held":"the limit of 2 wakes in 1d is reached","next_at":1800086400.0,"agent":"{\"orders\":1}","fingerprint":"","file":"","left_at":null,"left_time":0.0}',1800000000.0,0,2);
CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL);
INSERT INTO "counters" VALUES('version',2);
INSERT INTO "counters" VALUES('sequence',8);
INSERT INTO "counters" VALUES('id',7);
INSERT INTO "counters" VALUES('orders',0);
INSERT INTO "counters" VALUES('runs',43);
INSERT INTO "counters" VALUES('wakes',2);
INSERT INTO "counters" VALUES('incidents',4);
INSERT INTO "counters" VALUES('routes',1);
CREATE TABLE declarations (
            section TEXT NOT NULL, scope TEXT NOT NULL, name TEXT NOT NULL, node TEXT NOT NULL,
            digest TEXT NOT NULL, fingerprint TEXT NOT NULL, able INTEGER NOT NULL,
            PRIMARY KEY (section, scope, name, node)
        );
CREATE TABLE escalations (
            consumer INTEGER NOT NULL, incident INTEGER NOT NULL, closed INTEGER NOT NULL,
            ends_when_taken INTEGER NOT NULL, wait DOUBLE PRECISION NOT NULL,
            PRIMARY KEY (incident, consumer)
        );
CREATE TABLE fact_ids (
            owner TEXT NOT NULL, scope TEXT NOT NULL, source TEXT NOT NULL, id TEXT NOT NULL,
            seen DOUBLE PRECISION NOT NULL,
            PRIMARY KEY (owner, scope, source, id)
        ) WITHOUT ROWID;
INSERT INTO "fact_ids" VALUES('','','/emit','A',1800000200.0);
INSERT INTO "fact_ids" VALUES('','','/emit','B',1800000400.0);
INSERT INTO "fact_ids" VALUES('','','/emit','bad',1800000000.0);
CREATE TABLE gate_keys (
            sensor INTEGER NOT NULL, key TEXT NOT NULL, state TEXT NOT NULL, PRIMARY KEY (sensor, key)
        );
INSERT INTO "gate_keys" VALUES(2,'"aim"','"80c4d3d81220efefae7cb2ebc03eb694"');
INSERT INTO "gate_keys" VALUES(2,'"question"','{"picks":"2afb9b83f9314e5d029766197f539792","limits":"2afb9b83f9314e5d029766197f539792","sources":[]}');
INSERT INTO "gate_keys" VALUES(2,'"condition:"','{"key":null,"pending":{"has_held":true},"trigger":{"active":true},"cooldown":{"fired_at":1800000000.0,"is_open":true},"at":1800000000.0}');
INSERT INTO "gate_keys" VALUES(4,'"aim"','"80c4d3d81220efefae7cb2ebc03eb694"');
INSERT INTO "gate_keys" VALUES(4,'"question"','{"picks":"2afb9b83f9314e5d029766197f539792","limits":"2afb9b83f9314e5d029766197f539792","sources":[]}');
INSERT INTO "gate_keys" VALUES(6,'"aim"','"5bddee37c5d6bd4d9a501732da6a9326"');
INSERT INTO "gate_keys" VALUES(6,'"question"','{"picks":"2afb9b83f9314e5d029766197f539792","limits":"f90153c6d7f01b3cc42a832de55acdec","sources":[]}');
INSERT INTO "gate_keys" VALUES(6,'"condition:"','{"key":null,"limits":{"unit":"","last":"95","last_met":true},"pending":{"has_held":true},"trigger":{"active":true},"cooldown":{"fired_at":1800000000.0,"is_open":true},"at":1800000000.0}');
INSERT INTO "gate_keys" VALUES(6,'"pick:flag:read:"','true');
INSERT INTO "gate_keys" VALUES(4,'"condition:"','{"key":null,"pending":{"has_held":true},"trigger":{"active":true},"cooldown":{"fired_at":1800000000.5,"is_open":true},"at":1800000000.5}');
CREATE TABLE incidents (
            id INTEGER PRIMARY KEY, sensor INTEGER NOT NULL, kind TEXT NOT NULL, key TEXT NOT NULL,
            ended DOUBLE PRECISION, record TEXT NOT NULL
        );
INSERT INTO "incidents" VALUES(1,2,'condition','',NULL,'{"id":1,"kind":"condition","key":"","opened":1800000000.0,"last_seen":1800000000.0,"ended":null,"latest":1,"summary":"the condition is true","attention":"wake","note":"","announced":1,"announced_at":1800000000.0,"withheld":false,"one_off":false}');
INSERT INTO "incidents" VALUES(2,6,'condition','',NULL,'{"id":2,"kind":"condition","key":"","opened":1800000000.0,"last_seen":1800000000.0,"ended":null,"latest":2,"summary":"`echo 95`: 95 is above 90","attention":"wake","note":"","announced":2,"announced_at":1800000000.0,"withheld":false,"one_off":false}');
INSERT INTO "incidents" VALUES(4,4,'condition','',NULL,'{"id":4,"kind":"condition","key":"","opened":1800000000.5,"last_seen":1800000000.5,"ended":null,"latest":4,"summary":"the condition is true","attention":"wake","note":"","announced":0,"announced_at":0.0,"withheld":true,"one_off":false}');
CREATE TABLE leases (
            section TEXT NOT NULL, scope TEXT NOT NULL, name TEXT NOT NULL, node TEXT NOT NULL,
            epoch INTEGER NOT NULL,
            PRIMARY KEY (section, scope, name)
        );
CREATE TABLE memos (
            node TEXT NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (node, name)
        );
INSERT INTO "memos" VALUES('','dependants','["shop"]');
INSERT INTO "memos" VALUES('','added_sensors','[{"name":"disk","settings":{"command":"echo 95","above":90},"by_model":false,"script":null,"network":false,"paths":[],"expires":null}]');
INSERT INTO "memos" VALUES('','clock','[1800000000.0,1800000000.0]');
CREATE TABLE nodes (
            name TEXT PRIMARY KEY, instance TEXT NOT NULL, since DOUBLE PRECISION NOT NULL,
            seen DOUBLE PRECISION NOT NULL, until DOUBLE PRECISION NOT NULL, report TEXT NOT NULL,
            missed INTEGER NOT NULL DEFAULT 0
        );
CREATE TABLE poll_requests (
            sensor INTEGER PRIMARY KEY, wanted INTEGER NOT NULL, done INTEGER NOT NULL
        );
CREATE TABLE receipts (
            sequence INTEGER NOT NULL, consumer INTEGER NOT NULL, outcome TEXT NOT NULL,
            time DOUBLE PRECISION NOT NULL, detail TEXT NOT NULL, open INTEGER NOT NULL,
            PRIMARY KEY (sequence, consumer)
        ) WITHOUT ROWID;
INSERT INTO "receipts" VALUES(3,1,'parked',1800000006.0,'ValueError: cannot read this order',1);
INSERT INTO "receipts" VALUES(6,1,'told',1800000200.0,'',0);
CREATE TABLE runs (
            sensor INTEGER NOT NULL, number INTEGER NOT NULL, time DOUBLE PRECISION NOT NULL,
            run TEXT NOT NULL,
            PRIMARY KEY (sensor, number)
        );
INSERT INTO "runs" VALUES(2,1,1800000000.0,'{"time":1800000000.0,"error":"","output":"","remarks":[],"decisions":[{"key":null,"reading":{"condition_met":true},"code":"became_true","reason":"it became true","fired":true,"level":null,"threshold":null,"refractory_until":null,"until":null,"usual":null}],"signals":[1],"unwatched_since":null}');
INSERT INTO "runs" VALUES(6,1,1800000000.0,'{"time":1800000000.0,"error":"","output":"95","remarks":[],"decisions":[{"key":null,"reading":{"value":"95","message":"`echo 95`"},"code":"became_true","reason":"it became true","fired":true,"level":95.0,"threshold":90.0,"refractory_until":null,"until":null,"usual":null}],"signals":[2],"unwatched_since":null}');
INSERT INTO "runs" VALUES(6,2,1800000000.0,'{"time":1800000000.0,"error":"","output":"95","remarks":[],"decisions":[{"key":null,"reading":{"value":"95","message":"`echo 95`"},"code":"still_true","reason":"still true: nothing new to tell","fired":false,"level":95.0,"threshold":90.0,"refractory_until":null,"until":null,"usual":null}],"signals":[],"unwatched_since":null}');
INSERT INTO "runs" VALUES(4,1,1800000000.5,'{"time":1800000000.5,"error":"","output":"","remarks":[],"decisions":[{"key":null,"reading":{"condition_met":true},"code":"became_true","reason":"it became true","fired":true,"level":null,"threshold":null,"refractory_until":null,"until":null,"usual":null}],"signals":[4],"unwatched_since":null}');
INSERT INTO "runs" VALUES(2,2,1800000060.0,'{"time":1800000060.0,"error":"","output":"","remarks":[],"decisions":[{"key":null,"reading":{"condition_met":true},"code":"still_true","reason":"still true: nothing new to tell","fired":false,"level":null,"threshold":null,"refractory_until":null,"until":null,"usual":null}],"signals":[],"unwatched_since":null}');
INSERT INTO "runs" VALUES(4,2,1800000060.5,'{"time":1800000060.5,"error":"","output":"","remarks":[],"decisions":[{"key":null,"reading":{"condition_met":true},"code":"still_true","reason":"still true: nothing new to tell","fired":false,"level":null,"threshold":null,"refractory_until":null,"until":null,"usual":null}],"signals":[],"unwatched_since":null}');
CREATE TABLE sensor_states (sensor INTEGER PRIMARY KEY, kind TEXT NOT NULL, state TEXT NOT NULL);
INSERT INTO "sensor_states" VALUES(2,'kind:python','null');
INSERT INTO "sensor_states" VALUES(4,'kind:python','null');
INSERT INTO "sensor_states" VALUES(6,'kind:command','null');
CREATE TABLE sensors (
            id INTEGER PRIMARY KEY, owner TEXT NOT NULL, scope TEXT NOT NULL, name TEXT NOT NULL,
            epoch INTEGER NOT NULL DEFAULT 0, fingerprint TEXT NOT NULL DEFAULT '',
            health TEXT NOT NULL DEFAULT '{}',
            duplicates INTEGER NOT NULL DEFAULT 0, paused_until DOUBLE PRECISION NOT NULL DEFAULT 0,
            retired INTEGER NOT NULL DEFAULT 0, started INTEGER NOT NULL DEFAULT 0,
            armed INTEGER NOT NULL DEFAULT 0, parting TEXT NOT NULL DEFAULT '', last_commit INTEGER NOT NULL DEFAULT 0,
            UNIQUE (scope, name, owner)
        );
INSERT INTO "sensors" VALUES(2,'','','database',3,'8d1e9f991c062cf0b08eb26677b3ae76','{"runs":11,"failures":0,"streak":0,"last_run":1800000600.0,"last_error":"","last_error_time":null,"last_reading":"true","quiet_exits":0,"troubles":{},"dropped":{}}',0,0.0,0,0,0,'',10);
INSERT INTO "sensors" VALUES(4,'','','shop',5,'05600a11c86023e46b3903b2d95487d4','{"runs":10,"failures":0,"streak":0,"last_run":1800000540.5,"last_error":"","last_error_time":null,"last_reading":"true","quiet_exits":0,"troubles":{},"dropped":{}}',0,0.0,0,0,0,'',11);
INSERT INTO "sensors" VALUES(6,'','','disk',7,'979e396747dd04eae24f23d912db4a14','{"runs":22,"failures":0,"streak":0,"last_run":1800000600.0,"last_error":"","last_error_time":null,"last_reading":"95","quiet_exits":0,"troubles":{},"dropped":{}}',0,0.0,0,0,0,'',12);
CREATE TABLE signal_routes (
            sequence INTEGER PRIMARY KEY, sensor INTEGER NOT NULL, incident INTEGER NOT NULL,
            route TEXT NOT NULL, waits INTEGER NOT NULL,
            cause TEXT NOT NULL, cause_incident INTEGER NOT NULL,
            released DOUBLE PRECISION NOT NULL DEFAULT 0
        );
INSERT INTO "signal_routes" VALUES(1,2,1,'pass',0,'',0,0.0);
INSERT INTO "signal_routes" VALUES(2,6,2,'pass',0,'',0,0.0);
INSERT INTO "signal_routes" VALUES(4,4,4,'counted',0,'database',1,0.0);
CREATE TABLE signals (
            sequence INTEGER PRIMARY KEY, stored DOUBLE PRECISION NOT NULL,
            cancelled INTEGER NOT NULL DEFAULT 0, imported INTEGER NOT NULL DEFAULT 0,
            node TEXT NOT NULL, owner TEXT NOT NULL,
            scope TEXT NOT NULL, target TEXT NOT NULL, maker TEXT NOT NULL,
            source TEXT NOT NULL, id TEXT NOT NULL, type TEXT NOT NULL, time DOUBLE PRECISION NOT NULL,
            attention INTEGER NOT NULL, subject TEXT, summary TEXT NOT NULL, note TEXT NOT NULL, data TEXT
        );
INSERT INTO "signals" VALUES(1,1800000000.0,0,0,'','','','','','/sensor/database','f2ab49a3c3cf7794-1','condition.met',1800000000.0,2,NULL,'the condition is true','',NULL);
INSERT INTO "signals" VALUES(2,1800000000.0,0,0,'','','','','','/sensor/disk','6f91ab066126a71f-2','condition.met',1800000000.0,2,NULL,'`echo 95`: 95 is above 90','','{"value":95.0}');
INSERT INTO "signals" VALUES(3,1800000000.0,0,0,'','','','','','/emit','bad','order.made',1800000000.0,2,NULL,'order.made','',NULL);
INSERT INTO "signals" VALUES(4,1800000000.5,0,0,'','','','','','/sensor/shop','8b35df3adb9e03fd-4','condition.met',1800000000.5,2,NULL,'the condition is true','',NULL);
INSERT INTO "signals" VALUES(5,1800000006.0,0,0,'','','','','','/consumer/clerk','20edbfbcee96f217-5','consumer.parked',1800000006.0,2,NULL,'clerk parked signal 3 (order.made): ValueError: cannot read this order','','{"consumer":"clerk","sequence":3,"error":"ValueError: cannot read this order"}');
INSERT INTO "signals" VALUES(6,1800000200.0,0,0,'','','','','','/emit','A','order.made',1800000200.0,2,NULL,'order.made','',NULL);
INSERT INTO "signals" VALUES(7,1800000400.0,0,0,'','','','','','/emit','B','order.made',1800000400.0,2,NULL,'order.made','',NULL);
INSERT INTO "signals" VALUES(8,1800000400.0,0,0,'','','','','','/consumer/clerk','5a47f7e048b3f411-8','consumer.throttled',1800000400.0,1,NULL,'clerk is throttled: the limit of 2 wakes in 1d is reached; its signals are held','','{"consumer":"clerk","until":1800086400.0,"hour":2,"day":2,"urgent":0}');
CREATE TABLE suppressions (sensor INTEGER PRIMARY KEY, record TEXT NOT NULL);
INSERT INTO "suppressions" VALUES(4,'{"muted_until":null,"muted_after":0,"cause":"database","cause_incident":1,"recheck_at":null,"lifted_at":0.0,"lifted_mute":false,"owes_reminders":false}');
CREATE INDEX signals_by_source ON signals (source, sequence);
CREATE INDEX signals_by_type ON signals (type, attention, sequence);
CREATE INDEX open_receipts ON receipts (consumer, outcome, sequence) WHERE open = 1;
CREATE INDEX unfinished_runs ON consumer_runs (consumer) WHERE ended IS NULL;
CREATE INDEX open_incidents ON incidents (sensor, kind, key) WHERE ended IS NULL;
CREATE INDEX routes_by_incident ON signal_routes (incident, sequence);
CREATE INDEX routes_by_cause ON signal_routes (cause_incident) WHERE cause_incident > 0;
CREATE INDEX waiting_routes ON signal_routes (route, sensor, sequence) WHERE waits = 1;
CREATE INDEX open_escalations ON escalations (incident) WHERE closed = 0;
COMMIT;
