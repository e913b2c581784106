BEGIN TRANSACTION;
CREATE TABLE consumers (
    id INTEGER PRIMARY KEY, owner TEXT NOT NULL, role TEXT NOT NULL, scope TEXT NOT NULL, name TEXT NOT NULL,
    filter TEXT NOT NULL, start INTEGER NOT NULL, position INTEGER NOT NULL,
    state TEXT NOT NULL DEFAULT '{}', active DOUBLE PRECISION NOT NULL,
    missed INTEGER NOT NULL DEFAULT 0, wakes INTEGER NOT NULL DEFAULT 0,
    UNIQUE (owner, role, scope, name)
);
INSERT INTO "consumers" VALUES(1,'','delivery','','archive','{"consumer":"archive","scope":"","also":null,"own":["builds","disk","errors","paused","polls","ready"],"sensors":[],"types":["order.*"],"acts":true}',0,8,'{"fingerprint":"e08ace7409282ffe24634a49b6d6247d-4c1cdc9812f206f7836d66e4696b74e1","file":"<root>/home/config.yaml","retries":{"error":"","failed_at":0.0,"wait":0.0,"outages":0,"free":false,"portion":0,"suspect":0,"failures":0,"times":[]},"trouble":"","governor":{"wakes":[1798777954.5483112],"urgent":[],"noticed":{},"told":[186717081]},"breaker":{"head":8,"started":1798777954.5490751,"ended":1798777954.5738358,"echoes":0,"tripped":false,"releases":0}}',1.7987779485384769439e+09,0,1);
INSERT INTO "consumers" VALUES(2,'','delivery','','printer','{"consumer":"printer","scope":"","also":null,"own":["builds","disk","errors","paused","polls","ready"],"sensors":[],"types":["invoice.*"],"acts":true}',0,10,'{"fingerprint":"655ff1f03e743967c66a1c15a77731b6-4c1cdc9812f206f7836d66e4696b74e1","file":"<root>/home/config.yaml","retries":{"error":"exit status 1","failed_at":1798777989.7884285,"wait":0.0,"outages":0,"free":false,"portion":0,"suspect":10,"failures":0,"times":[1798777959.7733526,1798777989.7776933]},"trouble":"","governor":{"wakes":[1798777954.7547472],"urgent":[],"noticed":{},"told":[4155325071]},"breaker":{"head":10,"started":1798777954.755248,"ended":1798777989.7883136,"echoes":0,"tripped":false,"releases":0}}',1.7987779485384769439e+09,0,1);
INSERT INTO "consumers" VALUES(21,'','listener','<root>/project','reader','{"consumer":"reader","scope":"<root>/project","also":[""],"own":[],"sensors":[],"types":[],"acts":false}',11,11,'{"governor":{"wakes":[1798777990.1560507],"urgent":[],"noticed":{},"told":[1283307640,2492546153,672275304,273096740,186717081,1832639311,4155325071,1811277142,1026757356,1283038886]}}',1.79877799015914869307e+09,0,1);
CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL);
INSERT INTO "counters" VALUES('version',1);
INSERT INTO "counters" VALUES('sequence',12);
INSERT INTO "counters" VALUES('id',25);
INSERT INTO "counters" VALUES('orders',1);
INSERT INTO "counters" VALUES('runs',183);
INSERT INTO "counters" VALUES('wakes',3);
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
INSERT INTO "fact_ids" VALUES('','','/emit','A1',1.79877795452930355074e+09);
CREATE TABLE gate_keys (
    sensor INTEGER NOT NULL, key TEXT NOT NULL, state TEXT NOT NULL, PRIMARY KEY (sensor, key)
);
INSERT INTO "gate_keys" VALUES(3,'"aim"','"ce25545b7683189eee4efd75c7aa231c"');
INSERT INTO "gate_keys" VALUES(5,'"aim"','"7757f979dbeae6403351a6e73ced6c2f"');
INSERT INTO "gate_keys" VALUES(11,'"aim"','"a6bd60ef5126a12cabdd8e1733e9951c"');
INSERT INTO "gate_keys" VALUES(13,'"aim"','"1641f0be4e9273128b49c8b5b21efd73"');
INSERT INTO "gate_keys" VALUES(15,'"aim"','"0027f5193697d5214e39d5fc10d6b14d"');
INSERT INTO "gate_keys" VALUES(9,'"aim"','"59acb2d99b15dd34ea810d6530be6648"');
INSERT INTO "gate_keys" VALUES(7,'"aim"','"1abff4265c1ad2f845f9184380fcf6c0"');
INSERT INTO "gate_keys" VALUES(3,'"condition:"','{"fired_at":1798777948.6358302,"deferred":[],"active":true,"at":1798777948.6358302}');
INSERT INTO "gate_keys" VALUES(11,'"condition:"','{"fired_at":1798777949.040841,"deferred":[],"active":true,"at":1798777949.040841}');
INSERT INTO "gate_keys" VALUES(15,'"condition:"','{"fired_at":1798777949.2757006,"deferred":[],"active":true,"at":1798777949.2757006}');
INSERT INTO "gate_keys" VALUES(17,'"aim"','"bcdf79247a7b2490781f2a42af260bd8"');
INSERT INTO "gate_keys" VALUES(19,'"aim"','"0721f69d36eab01d172a39ed268d779d"');
INSERT INTO "gate_keys" VALUES(7,'"change:ERROR the payment failed"','{"key":"ERROR the payment failed","held":{},"fires":[1798777954.655231],"fired_at":1798777954.655231,"seen_at":1798777954.655231,"returns":[],"minute_at":1798777954.655231,"in_minute":1,"learning":true,"wordings":[2763602495],"worded_at":[1798777954.655231],"samples":[],"at":1798777954.655231}');
INSERT INTO "gate_keys" VALUES(22,'"aim"','"d5cb0b7fd5ad90acba484f4c7b961d00"');
INSERT INTO "gate_keys" VALUES(24,'"aim"','"c088d2f6a236a654a867c11c1b0feac5"');
CREATE TABLE leases (
    section TEXT NOT NULL, scope TEXT NOT NULL, name TEXT NOT NULL, node TEXT NOT NULL,
    epoch INTEGER NOT NULL,
    PRIMARY KEY (section, scope, name)
);
CREATE TABLE memos (node TEXT NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (node, name));
INSERT INTO "memos" VALUES('','problems','[]');
INSERT INTO "memos" VALUES('','roster','{"views":{"":[],"<root>/project":[]},"sensors":[{"name":"disk","scope":"","kind":"command","source":"cat disk.txt","author":"user","interval":1.0,"trigger":"becomes_true","enabled":true,"waiting":"","expires":null,"fingerprint":"de96d6bd30d2d9730deccb8e86180d7f-f207042020bfa7374d79c6d0802afd78","run_on":"here"},{"name":"builds","scope":"","kind":"script","source":"builds.sh","author":"user","interval":1.0,"trigger":"becomes_true","enabled":true,"waiting":"","expires":null,"fingerprint":"9be249b14b90c3ef8f65330f26da8a5d-02558b5b9ad23453c9b92f4eac788479","run_on":"here"},{"name":"errors","scope":"","kind":"log","source":"app.log","author":"user","interval":null,"trigger":"becomes_true","enabled":true,"waiting":"","expires":null,"fingerprint":"92c3dd9e0172d11b2fe82d6c07f3931a-f207042020bfa7374d79c6d0802afd78","run_on":"here"},{"name":"polls","scope":"","kind":"python","source":"own_sensors:Polls","author":"user","interval":1.0,"trigger":"becomes_true","enabled":true,"waiting":"","expires":null,"fingerprint":"d327630f7a87210f89c43c0a5a6b1a27-b669fd032fb51ba67c6b2555301d438d","run_on":"here"},{"name":"ready","scope":"","kind":"command","source":"echo ready","author":"user","interval":30.0,"trigger":"becomes_true","enabled":true,"waiting":"","expires":null,"fingerprint":"8daa5a56b1870a3ffbbd2093e86df6ba-f207042020bfa7374d79c6d0802afd78","run_on":"here"},{"name":"paused","scope":"","kind":"script","source":"nothing.sh","author":"user","interval":1.0,"trigger":"becomes_true","enabled":true,"waiting":"","expires":null,"fingerprint":"aa3a2b99be0c91a9e399b1c15281189c-f207042020bfa7374d79c6d0802afd78","run_on":"here"},{"name":"tests","scope":"<root>/project","kind":"script","source":"tests.sh","author":"project","interval":1.0,"trigger":"becomes_true","enabled":true,"waiting":"","expires":null,"fingerprint":"40504b2d42466e0a0c501a0a12854750-8519b3f9ad4338995dfce969b11d6d9c","run_on":"here"},{"name":"inside","scope":"<root>/project","kind":"log","source":"server.log","author":"agent","interval":null,"trigger":"becomes_true","enabled":true,"waiting":"","expires":null,"fingerprint":"61a67a7d0452736ab1842f70ba7b968f-5630cd41644281a74ec42d98568d9f14-8a0e0bd9fa01a5bb8e3287e4e5b8145c","run_on":"here"},{"name":"approved","scope":"<root>/project","kind":"log","source":"../elsewhere.log","author":"agent","interval":null,"trigger":"becomes_true","enabled":true,"waiting":"","expires":null,"fingerprint":"0dbb8353bce67c3e67370b6f8948cfe3-5630cd41644281a74ec42d98568d9f14-7985a14e7d6a489ade93d291add1a8c5","run_on":"here"},{"name":"undecided","scope":"<root>/project","kind":"log","source":"../elsewhere.log","author":"agent","interval":null,"trigger":"becomes_true","enabled":true,"waiting":"it needs a person to run `sensorium approve undecided`","expires":null,"fingerprint":"0dbb8353bce67c3e67370b6f8948cfe3-5630cd41644281a74ec42d98568d9f14-7b6b348c40f5f63c5683e9dd68c1834a","run_on":"here"},{"name":"refused","scope":"<root>/project","kind":"log","source":"../elsewhere.log","author":"agent","interval":null,"trigger":"becomes_true","enabled":true,"waiting":"a person refused it","expires":null,"fingerprint":"0dbb8353bce67c3e67370b6f8948cfe3-5630cd41644281a74ec42d98568d9f14-680d40a505e3d630f76db6c2a1afe6f1","run_on":"here"}],"deliveries":[{"scope":"","name":"archive","kind":"command","waiting":""},{"scope":"","name":"printer","kind":"command","waiting":""}],"problems":[]}');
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
INSERT INTO "receipts" VALUES(2,21,'told',1.79877799015823459623e+09,'',0);
INSERT INTO "receipts" VALUES(3,21,'told',1.79877799015823459623e+09,'',0);
INSERT INTO "receipts" VALUES(4,21,'told',1.79877799015823459623e+09,'',0);
INSERT INTO "receipts" VALUES(5,21,'told',1.79877799015823459623e+09,'',0);
INSERT INTO "receipts" VALUES(6,21,'told',1.79877799015823459623e+09,'',0);
INSERT INTO "receipts" VALUES(7,21,'told',1.79877799015823459623e+09,'',0);
INSERT INTO "receipts" VALUES(8,1,'told',1.79877795457398653028e+09,'',0);
INSERT INTO "receipts" VALUES(8,21,'told',1.79877799015823459623e+09,'',0);
INSERT INTO "receipts" VALUES(9,21,'told',1.79877799015823459623e+09,'',0);
INSERT INTO "receipts" VALUES(10,2,'parked',1.79877798978857970238e+09,'exit status 1',1);
INSERT INTO "receipts" VALUES(10,21,'told',1.79877799015823459623e+09,'',0);
INSERT INTO "receipts" VALUES(11,21,'told',1.79877799015823459623e+09,'',0);
CREATE TABLE runs (
    sensor INTEGER NOT NULL, number INTEGER NOT NULL, time DOUBLE PRECISION NOT NULL, run TEXT NOT NULL,
    PRIMARY KEY (sensor, number)
);
INSERT INTO "runs" VALUES(9,1,1.79877794856562662128e+09,'{"time":1798777948.5656266,"error":"","output":"","remarks":[],"decisions":[{"key":null,"reading":{"type":"polls.started","attention":"log","data":{"starts":1}},"reason":"a fact passes ungated","fired":true,"level":null,"threshold":null,"refractory_until":null}],"signals":[1]}');
INSERT INTO "runs" VALUES(7,1,1.79877794856961488725e+09,'{"time":1798777948.569615,"error":"","output":"following <root>/home/app.log from byte 13","remarks":[],"decisions":[],"signals":[]}');
INSERT INTO "runs" VALUES(3,1,1.79877794863600945474e+09,'{"time":1798777948.6360095,"error":"","output":"95","remarks":[],"decisions":[{"key":null,"reading":{"value":"95"},"reason":"it became true","fired":true,"level":95.0,"threshold":90.0,"refractory_until":null}],"signals":[2]}');
INSERT INTO "runs" VALUES(13,1,1.79877794867337489122e+09,'{"time":1798777948.673375,"error":"","output":"","remarks":["exit status 1 with nothing on stderr: a quiet run, and no failure"],"decisions":[],"signals":[]}');
INSERT INTO "runs" VALUES(11,1,1.79877794904101514809e+09,'{"time":1798777949.0410151,"error":"","output":"ready","remarks":[],"decisions":[{"key":null,"reading":{"value":"ready"},"reason":"it became true","fired":true,"level":null,"threshold":null,"refractory_until":null}],"signals":[3]}');
INSERT INTO "runs" VALUES(5,1,1.7987779492022974491e+09,'{"time":1798777949.2022974,"error":"","output":"{\"type\": \"build.done\", \"data\": {\"build\": 7, \"before\": 0}}\n","remarks":[],"decisions":[{"key":null,"reading":{"type":"build.done","data":{"build":7,"before":0}},"reason":"a fact passes ungated","fired":true,"level":null,"threshold":null,"refractory_until":null}],"signals":[4]}');
INSERT INTO "runs" VALUES(15,1,1.79877794927583932872e+09,'{"time":1798777949.2758393,"error":"","output":"{\"condition_met\": true, \"message\": \"2 tests fail\"}\n","remarks":[],"decisions":[{"key":null,"reading":{"condition_met":true,"message":"2 tests fail"},"reason":"it became true","fired":true,"level":null,"threshold":null,"refractory_until":null}],"signals":[5]}');
INSERT INTO "runs" VALUES(17,1,1.79877794953538775444e+09,'{"time":1798777949.5353878,"error":"","output":"following <root>/project/server.log from byte 10","remarks":[],"decisions":[],"signals":[]}');
INSERT INTO "runs" VALUES(3,2,1.79877794959360814098e+09,'{"time":1798777949.5936081,"error":"","output":"95","remarks":[],"decisions":[{"key":null,"reading":{"value":"95"},"reason":"still true: nothing new to tell","fired":false,"level":95.0,"threshold":90.0,"refractory_until":null}],"signals":[]}');
INSERT INTO "runs" VALUES(19,1,1.79877794972389841074e+09,'{"time":1798777949.7238984,"error":"","output":"following <root>/elsewhere.log from byte 8","remarks":[],"decisions":[],"signals":[]}');
INSERT INTO "runs" VALUES(15,2,1.79877795027961325641e+09,'{"time":1798777950.2796133,"error":"","output":"{\"condition_met\": true, \"message\": \"2 tests fail\"}\n","remarks":[],"decisions":[{"key":null,"reading":{"condition_met":true,"message":"2 tests fail"},"reason":"still true: nothing new to tell","fired":false,"level":null,"threshold":null,"refractory_until":null}],"signals":[]}');
INSERT INTO "runs" VALUES(7,2,1.79877795465539360051e+09,'{"time":1798777954.6553936,"error":"","output":"","remarks":[],"decisions":[{"key":"ERROR the payment failed","reading":{"magnitude":2.0,"message":"ERROR the payment failed","key":"ERROR the payment failed"},"reason":"a new key, and the sum reached the threshold","fired":true,"level":2.0,"threshold":2.0,"refractory_until":null}],"signals":[9]}');
INSERT INTO "runs" VALUES(24,1,1.79877799026205778118e+09,'{"time":1798777990.2620578,"error":"","output":"watching for build tools in <root>/project; running: none","remarks":[],"decisions":[],"signals":[]}');
CREATE TABLE sensor_states (sensor INTEGER PRIMARY KEY, kind TEXT NOT NULL, state TEXT NOT NULL);
INSERT INTO "sensor_states" VALUES(3,'Command','null');
INSERT INTO "sensor_states" VALUES(5,'Script','{"script":"<root>/home/builds.sh","data":{"build":7,"before":0}}');
INSERT INTO "sensor_states" VALUES(7,'Log','{"about":["<root>/home/app.log",0],"tail":{"current":[2164678,38,773992835],"rotated":[],"newest":1798777954350942254},"silent":false}');
INSERT INTO "sensor_states" VALUES(9,'Polls','1');
INSERT INTO "sensor_states" VALUES(11,'Command','null');
INSERT INTO "sensor_states" VALUES(13,'Script','{"script":"<root>/home/nothing.sh","quiet_exits":3}');
INSERT INTO "sensor_states" VALUES(15,'Script','{"script":"<root>/project/tests.sh","tells_state":true}');
INSERT INTO "sensor_states" VALUES(17,'Log','{"about":["<root>/project/server.log",0],"tail":{"current":[2164683,10,1381811236],"rotated":[],"newest":1798777946913240936},"silent":false}');
INSERT INTO "sensor_states" VALUES(19,'Log','{"about":["<root>/elsewhere.log",0],"tail":{"current":[2164684,8,708995178],"rotated":[],"newest":1798777946913271692},"silent":false}');
INSERT INTO "sensor_states" VALUES(22,'Git','null');
INSERT INTO "sensor_states" VALUES(24,'Processes','null');
CREATE TABLE sensors (
    id INTEGER PRIMARY KEY, owner TEXT NOT NULL, scope TEXT NOT NULL, name TEXT NOT NULL,
    epoch INTEGER NOT NULL DEFAULT 0, fingerprint TEXT NOT NULL DEFAULT '',
    health TEXT NOT NULL DEFAULT '{}',
    duplicates INTEGER NOT NULL DEFAULT 0, paused_until DOUBLE PRECISION NOT NULL DEFAULT 0,
    retired INTEGER NOT NULL DEFAULT 0, started INTEGER NOT NULL DEFAULT 0,
    armed INTEGER NOT NULL DEFAULT 0, parting TEXT NOT NULL DEFAULT '',
    UNIQUE (scope, name, owner)
);
INSERT INTO "sensors" VALUES(3,'','','disk',4,'de96d6bd30d2d9730deccb8e86180d7f-f207042020bfa7374d79c6d0802afd78','{"runs":43,"failures":0,"streak":0,"last_run":1798777990.5713396,"last_error":"","last_error_time":null,"last_reading":"95"}',0,0.0,0,1,0,'');
INSERT INTO "sensors" VALUES(5,'','','builds',6,'9be249b14b90c3ef8f65330f26da8a5d-02558b5b9ad23453c9b92f4eac788479','{"runs":43,"failures":0,"streak":0,"last_run":1798777991.2057047,"last_error":"","last_error_time":null,"last_reading":"build.done"}',0,0.0,0,1,0,'');
INSERT INTO "sensors" VALUES(7,'','','errors',8,'92c3dd9e0172d11b2fe82d6c07f3931a-f207042020bfa7374d79c6d0802afd78','{"runs":4,"failures":0,"streak":0,"last_run":1798777984.4053576,"last_error":"","last_error_time":null,"last_reading":"ERROR the payment failed"}',0,0.0,0,1,0,'');
INSERT INTO "sensors" VALUES(9,'','','polls',10,'d327630f7a87210f89c43c0a5a6b1a27-b669fd032fb51ba67c6b2555301d438d','{"runs":42,"failures":0,"streak":0,"last_run":1798777990.4209886,"last_error":"","last_error_time":null,"last_reading":"polls.started"}',0,0.0,0,1,0,'');
INSERT INTO "sensors" VALUES(11,'','','ready',12,'8daa5a56b1870a3ffbbd2093e86df6ba-f207042020bfa7374d79c6d0802afd78','{"runs":1,"failures":0,"streak":0,"last_run":1798777949.040841,"last_error":"","last_error_time":null,"last_reading":"ready"}',0,0.0,1,1,0,'');
INSERT INTO "sensors" VALUES(13,'','','paused',14,'aa3a2b99be0c91a9e399b1c15281189c-f207042020bfa7374d79c6d0802afd78','{"runs":3,"failures":0,"streak":0,"last_run":1798777950.6653397,"last_error":"","last_error_time":null,"last_reading":""}',0,1.0e+18,0,0,0,'');
INSERT INTO "sensors" VALUES(15,'','<root>/project','tests',16,'40504b2d42466e0a0c501a0a12854750-8519b3f9ad4338995dfce969b11d6d9c','{"runs":43,"failures":0,"streak":0,"last_run":1798777991.2788458,"last_error":"","last_error_time":null,"last_reading":"true: 2 tests fail"}',0,0.0,0,0,0,'');
INSERT INTO "sensors" VALUES(17,'','<root>/project','inside',18,'61a67a7d0452736ab1842f70ba7b968f-5630cd41644281a74ec42d98568d9f14-8a0e0bd9fa01a5bb8e3287e4e5b8145c','{"runs":2,"failures":0,"streak":0,"last_run":1798777979.6853533,"last_error":"","last_error_time":null,"last_reading":""}',0,0.0,0,1,0,'');
INSERT INTO "sensors" VALUES(19,'','<root>/project','approved',20,'0dbb8353bce67c3e67370b6f8948cfe3-5630cd41644281a74ec42d98568d9f14-7985a14e7d6a489ade93d291add1a8c5','{"runs":2,"failures":0,"streak":0,"last_run":1798777979.8392177,"last_error":"","last_error_time":null,"last_reading":""}',0,0.0,0,1,0,'');
INSERT INTO "sensors" VALUES(22,'','<root>/project','git',23,'174d079fc587d6c4de35dc160ad2d1dc-605d0d563fb55f71ef9dbc2a7efabaea','{"runs":0,"failures":0,"streak":0,"last_run":null,"last_error":"","last_error_time":null,"last_reading":""}',0,0.0,0,0,0,'');
INSERT INTO "sensors" VALUES(24,'','<root>/project','processes',25,'aeb7b6906a5fd526251ac8c570173587-605d0d563fb55f71ef9dbc2a7efabaea','{"runs":0,"failures":0,"streak":0,"last_run":null,"last_error":"","last_error_time":null,"last_reading":""}',0,0.0,0,0,0,'');
CREATE TABLE signals (
    sequence INTEGER PRIMARY KEY, stored DOUBLE PRECISION NOT NULL, cancelled INTEGER NOT NULL DEFAULT 0,
    imported INTEGER NOT NULL DEFAULT 0, node TEXT NOT NULL, owner TEXT NOT NULL,
    scope TEXT NOT NULL, target TEXT NOT NULL, maker TEXT NOT NULL,
    source TEXT NOT NULL, id TEXT NOT NULL, type TEXT NOT NULL, time DOUBLE PRECISION NOT NULL,
    attention INTEGER NOT NULL, subject TEXT, summary TEXT NOT NULL, note TEXT NOT NULL, data TEXT
);
INSERT INTO "signals" VALUES(1,1.79877794858435225483e+09,0,0,'','','','','','/sensor/polls','0c9b5e9f3de13fe0-1','polls.started',1.79877794856558704378e+09,0,NULL,'polls.started','','{"starts":1}');
INSERT INTO "signals" VALUES(2,1.79877794863615870471e+09,0,0,'','','','','','/sensor/disk','4944f476bb1424df-2','condition.met',1.79877794863583016391e+09,2,NULL,'95 is above 90','','{"value":95.0}');
INSERT INTO "signals" VALUES(3,1.79877794904113435742e+09,0,0,'','','','','','/sensor/ready','a8154a865c8f39dd-3','condition.met',1.79877794904084110255e+09,2,NULL,'ready','','{"value":"ready"}');
INSERT INTO "signals" VALUES(4,1.79877794920241808893e+09,0,0,'','','','','','/sensor/builds','d1504bbae82c4ff0-4','build.done',1.79877794920224809644e+09,2,NULL,'build.done','','{"build":7,"before":0}');
INSERT INTO "signals" VALUES(5,1.79877794927595138548e+09,0,0,'','','<root>/project','','','/sensor/tests','df433714733bb76a-5','condition.met',1.79877794927570056919e+09,2,NULL,'2 tests fail','',NULL);
INSERT INTO "signals" VALUES(6,1.79877794962020230292e+09,0,0,'','','<root>/project','','chat','/config','be036f73be0b81bf-6','request.approved',1.79877794962020230292e+09,1,NULL,'a person approved the sensor approved','','{"name":"approved"}');
INSERT INTO "signals" VALUES(7,1.79877794968480229378e+09,0,0,'','','<root>/project','','chat','/config','b652aea61f01df93-7','request.refused',1.79877794968480229378e+09,1,NULL,'a person refused the sensor refused','','{"name":"refused"}');
INSERT INTO "signals" VALUES(8,1.79877795452930355074e+09,0,0,'','','','','','/emit','A1','order.made',1.79877795452930355074e+09,2,NULL,'order A1','',NULL);
INSERT INTO "signals" VALUES(9,1.79877795465546178816e+09,0,0,'','','','','','/sensor/errors','ab364d02fa81083b-9','sensor.changed',1.79877795465523099898e+09,2,'ERROR the payment failed','ERROR the payment failed','','{"magnitude":2.0,"count":1}');
INSERT INTO "signals" VALUES(10,1.79877795473787569996e+09,0,0,'','','','','','/emit','8be72ca7af9eb6e8-10','invoice.due',1.79877795473787569996e+09,2,NULL,'invoice 17','',NULL);
INSERT INTO "signals" VALUES(11,1.7987779897886867523e+09,0,0,'','','','','','/consumer/printer','9bc40ee13c2f2232-11','consumer.parked',1.7987779897886867523e+09,2,NULL,'printer parked signal 10 (invoice 17): exit status 1; `sensorium retry printer` sends it again','','{"consumer":"printer","sequence":10,"error":"exit status 1"}');
INSERT INTO "signals" VALUES(12,1.79877799176149511342e+09,0,0,'','','<root>/project','','','/emit','1e64cb8df77aff5b-12','note.left',1.79877799176149511342e+09,2,NULL,'not yet read','',NULL);
CREATE INDEX signals_by_source ON signals (source, sequence);
CREATE INDEX signals_by_type ON signals (type, attention, sequence);
CREATE INDEX open_receipts ON receipts (consumer, outcome, sequence) WHERE open = 1;
COMMIT;
