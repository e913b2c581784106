SELECT pg_catalog.set_config('search_path', '', false);
CREATE SCHEMA sensorium;
CREATE TABLE sensorium.commits (
    writer text NOT NULL,
    number bigint NOT NULL
);
CREATE TABLE sensorium.consumers (
    id bigint NOT NULL,
    owner text NOT NULL,
    role text NOT NULL,
    scope text NOT NULL,
    name text NOT NULL,
    filter text NOT NULL,
    start bigint NOT NULL,
    "position" bigint NOT NULL,
    state text DEFAULT '{}'::text NOT NULL,
    active double precision NOT NULL,
    missed bigint DEFAULT 0 NOT NULL,
    wakes bigint DEFAULT 0 NOT NULL
);
CREATE TABLE sensorium.counters (
    name text NOT NULL,
    value bigint NOT NULL
);
CREATE TABLE sensorium.declarations (
    section text NOT NULL,
    scope text NOT NULL,
    name text NOT NULL,
    node text NOT NULL,
    digest text NOT NULL,
    fingerprint text NOT NULL,
    able integer NOT NULL
);
CREATE TABLE sensorium.fact_ids (
    owner text NOT NULL,
    scope text NOT NULL,
    source text NOT NULL,
    id text NOT NULL,
    seen double precision NOT NULL
);
CREATE TABLE sensorium.gate_keys (
    sensor bigint NOT NULL,
    key text NOT NULL,
    state text NOT NULL
);
CREATE TABLE sensorium.leases (
    section text NOT NULL,
    scope text NOT NULL,
    name text NOT NULL,
    node text NOT NULL,
    epoch bigint NOT NULL
);
CREATE TABLE sensorium.memos (
    node text NOT NULL,
    name text NOT NULL,
    value text NOT NULL
);
CREATE TABLE sensorium.nodes (
    name text NOT NULL,
    instance text NOT NULL,
    since double precision NOT NULL,
    seen double precision NOT NULL,
    until double precision NOT NULL,
    report text NOT NULL,
    missed integer DEFAULT 0 NOT NULL
);
CREATE TABLE sensorium.receipts (
    sequence bigint NOT NULL,
    consumer bigint NOT NULL,
    outcome text NOT NULL,
    "time" double precision NOT NULL,
    detail text NOT NULL,
    open integer NOT NULL
);
CREATE TABLE sensorium.runs (
    sensor bigint NOT NULL,
    number bigint NOT NULL,
    "time" double precision NOT NULL,
    run text NOT NULL
);
CREATE TABLE sensorium.sensor_states (
    sensor bigint NOT NULL,
    kind text NOT NULL,
    state text NOT NULL
);
CREATE TABLE sensorium.sensors (
    id bigint NOT NULL,
    owner text NOT NULL,
    scope text NOT NULL,
    name text NOT NULL,
    epoch bigint DEFAULT 0 NOT NULL,
    fingerprint text DEFAULT ''::text NOT NULL,
    health text DEFAULT '{}'::text NOT NULL,
    duplicates bigint DEFAULT 0 NOT NULL,
    paused_until double precision DEFAULT 0 NOT NULL,
    retired integer DEFAULT 0 NOT NULL,
    started integer DEFAULT 0 NOT NULL,
    armed bigint DEFAULT 0 NOT NULL,
    parting text DEFAULT ''::text NOT NULL
);
CREATE TABLE sensorium.signals (
    sequence bigint NOT NULL,
    stored double precision NOT NULL,
    cancelled integer DEFAULT 0 NOT NULL,
    imported bigint DEFAULT 0 NOT NULL,
    node text NOT NULL,
    owner text NOT NULL,
    scope text NOT NULL,
    target text NOT NULL,
    maker text NOT NULL,
    source text NOT NULL,
    id text NOT NULL,
    type text NOT NULL,
    "time" double precision NOT NULL,
    attention integer NOT NULL,
    subject text,
    summary text NOT NULL,
    note text NOT NULL,
    data text
);
INSERT INTO sensorium.consumers VALUES (23, 'a', 'listener', '<root>/project', 'reader', '{"consumer":"reader","scope":"<root>/project","also":[""],"own":[],"sensors":[],"types":[],"acts":false}', 11, 11, '{"governor":{"wakes":[1798778034.9336004],"urgent":[],"noticed":{},"told":[1283307640,2492546153,672275304,273096740,186717081,1832639311,4155325071,1811277142,1026757356,1283038886]}}', 1798778034.9401083, 0, 1);
INSERT INTO sensorium.consumers VALUES (4, '*', 'delivery', '', 'printer', '{"consumer":"printer","scope":"","also":null,"own":["builds","disk","errors","paused","polls","ready"],"sensors":[],"types":["invoice.*"],"acts":true}', 0, 10, '{"fingerprint":"a55f08a33e5a04c521f0922044a35c57-4c1cdc9812f206f7836d66e4696b74e1","file":"<root>/home/config.yaml","retries":{"error":"exit status 1","failed_at":1798778034.5552316,"wait":0.0,"outages":0,"free":false,"portion":0,"suspect":10,"failures":0,"times":[1798778004.5241063,1798778034.5496292]},"trouble":"","governor":{"wakes":[1798777999.48419],"urgent":[],"noticed":{},"told":[4155325071]},"breaker":{"head":10,"started":1798777999.4861941,"ended":1798778034.554983,"echoes":0,"tripped":false,"releases":0}}', 1798777994.02315, 0, 1);
INSERT INTO sensorium.consumers VALUES (3, '*', 'delivery', '', 'archive', '{"consumer":"archive","scope":"","also":null,"own":["builds","disk","errors","paused","polls","ready"],"sensors":[],"types":["order.*"],"acts":true}', 0, 8, '{"fingerprint":"b17a9141bd46d19b19905ae4b8777243-4c1cdc9812f206f7836d66e4696b74e1","file":"<root>/home/config.yaml","retries":{"error":"","failed_at":0.0,"wait":0.0,"outages":0,"free":false,"portion":0,"suspect":0,"failures":0,"times":[]},"trouble":"","governor":{"wakes":[1798777999.173362],"urgent":[],"noticed":{},"told":[186717081]},"breaker":{"head":8,"started":1798777999.1757255,"ended":1798777999.1990638,"echoes":0,"tripped":false,"releases":0}}', 1798777994.02315, 0, 1);
INSERT INTO sensorium.counters VALUES ('version', 1);
INSERT INTO sensorium.counters VALUES ('wakes', 3);
INSERT INTO sensorium.counters VALUES ('id', 27);
INSERT INTO sensorium.counters VALUES ('runs', 176);
INSERT INTO sensorium.counters VALUES ('orders', 6);
INSERT INTO sensorium.counters VALUES ('sequence', 12);
INSERT INTO sensorium.declarations VALUES ('deliveries', '', 'archive', 'a', 'c52e2ff462f5520e371d1557b533bf3e', 'b17a9141bd46d19b19905ae4b8777243-4c1cdc9812f206f7836d66e4696b74e1', 1);
INSERT INTO sensorium.declarations VALUES ('deliveries', '', 'printer', 'a', 'd08eba8174c1b42aa1bc5123ebfff0fe', 'a55f08a33e5a04c521f0922044a35c57-4c1cdc9812f206f7836d66e4696b74e1', 1);
INSERT INTO sensorium.fact_ids VALUES ('a', '', '/emit', 'A1', 1798777999.0316079);
INSERT INTO sensorium.gate_keys VALUES (5, '"aim"', '"ce25545b7683189eee4efd75c7aa231c"');
INSERT INTO sensorium.gate_keys VALUES (7, '"aim"', '"7757f979dbeae6403351a6e73ced6c2f"');
INSERT INTO sensorium.gate_keys VALUES (13, '"aim"', '"a6bd60ef5126a12cabdd8e1733e9951c"');
INSERT INTO sensorium.gate_keys VALUES (15, '"aim"', '"1641f0be4e9273128b49c8b5b21efd73"');
INSERT INTO sensorium.gate_keys VALUES (17, '"aim"', '"0027f5193697d5214e39d5fc10d6b14d"');
INSERT INTO sensorium.gate_keys VALUES (9, '"aim"', '"1abff4265c1ad2f845f9184380fcf6c0"');
INSERT INTO sensorium.gate_keys VALUES (11, '"aim"', '"59acb2d99b15dd34ea810d6530be6648"');
INSERT INTO sensorium.gate_keys VALUES (5, '"condition:"', '{"fired_at":1798777994.1497743,"deferred":[],"active":true,"at":1798777994.1497743}');
INSERT INTO sensorium.gate_keys VALUES (13, '"condition:"', '{"fired_at":1798777994.5521667,"deferred":[],"active":true,"at":1798777994.5521667}');
INSERT INTO sensorium.gate_keys VALUES (17, '"condition:"', '{"fired_at":1798777994.7894554,"deferred":[],"active":true,"at":1798777994.7894554}');
INSERT INTO sensorium.gate_keys VALUES (19, '"aim"', '"bcdf79247a7b2490781f2a42af260bd8"');
INSERT INTO sensorium.gate_keys VALUES (21, '"aim"', '"0721f69d36eab01d172a39ed268d779d"');
INSERT INTO sensorium.gate_keys VALUES (9, '"change:ERROR the payment failed"', '{"key":"ERROR the payment failed","held":{},"fires":[1798777999.2008505],"fired_at":1798777999.2008505,"seen_at":1798777999.2008505,"returns":[],"minute_at":1798777999.2008505,"in_minute":1,"learning":true,"wordings":[2763602495],"worded_at":[1798777999.2008505],"samples":[],"at":1798777999.2008505}');
INSERT INTO sensorium.gate_keys VALUES (24, '"aim"', '"d5cb0b7fd5ad90acba484f4c7b961d00"');
INSERT INTO sensorium.gate_keys VALUES (26, '"aim"', '"c088d2f6a236a654a867c11c1b0feac5"');
INSERT INTO sensorium.memos VALUES ('a', 'problems', '[]');
INSERT INTO sensorium.memos VALUES ('a', 'roster', '{"views":{"":[],"<root>/project":[]},"sensors":[{"name":"disk","scope":"","kind":"command","source":"cat disk.txt","author":"user","interval":1.0,"trigger":"becomes_true","enabled":true,"waiting":"","expires":null,"fingerprint":"b16d92d78618ace186cd5ab0d6eb3d88-f207042020bfa7374d79c6d0802afd78","run_on":"here"},{"name":"builds","scope":"","kind":"script","source":"builds.sh","author":"user","interval":1.0,"trigger":"becomes_true","enabled":true,"waiting":"","expires":null,"fingerprint":"39593082cc8f78d24b496015a99caea4-02558b5b9ad23453c9b92f4eac788479","run_on":"here"},{"name":"errors","scope":"","kind":"log","source":"app.log","author":"user","interval":null,"trigger":"becomes_true","enabled":true,"waiting":"","expires":null,"fingerprint":"407a2a97e1ba7a69ea582e9864bbead7-f207042020bfa7374d79c6d0802afd78","run_on":"here"},{"name":"polls","scope":"","kind":"python","source":"own_sensors:Polls","author":"user","interval":1.0,"trigger":"becomes_true","enabled":true,"waiting":"","expires":null,"fingerprint":"e55c5fcd737b518025fc8929c8cefa09-b669fd032fb51ba67c6b2555301d438d","run_on":"here"},{"name":"ready","scope":"","kind":"command","source":"echo ready","author":"user","interval":30.0,"trigger":"becomes_true","enabled":true,"waiting":"","expires":null,"fingerprint":"ff142e95e8d0f350bbb52cecf9dcb553-f207042020bfa7374d79c6d0802afd78","run_on":"here"},{"name":"paused","scope":"","kind":"script","source":"nothing.sh","author":"user","interval":1.0,"trigger":"becomes_true","enabled":true,"waiting":"","expires":null,"fingerprint":"1698dfae565eeb46233ae5aa98d0aeb6-f207042020bfa7374d79c6d0802afd78","run_on":"here"},{"name":"tests","scope":"<root>/project","kind":"script","source":"tests.sh","author":"project","interval":1.0,"trigger":"becomes_true","enabled":true,"waiting":"","expires":null,"fingerprint":"b547849cc1105d746a2528195acde32d-f6c8b981693c852d393e3e448f9c9b30","run_on":"here"},{"name":"inside","scope":"<root>/project","kind":"log","source":"server.log","author":"agent","interval":null,"trigger":"becomes_true","enabled":true,"waiting":"","expires":null,"fingerprint":"c99a02886c82086477e6f0c578b2c261-5630cd41644281a74ec42d98568d9f14-d67a6d5d00522b2343cb6396ae00144c","run_on":"here"},{"name":"approved","scope":"<root>/project","kind":"log","source":"../elsewhere.log","author":"agent","interval":null,"trigger":"becomes_true","enabled":true,"waiting":"","expires":null,"fingerprint":"94b570ccc016c1e870026a1c2ac5715b-5630cd41644281a74ec42d98568d9f14-c87e3b57a9fcd0f15e0085905c457d3e","run_on":"here"},{"name":"undecided","scope":"<root>/project","kind":"log","source":"../elsewhere.log","author":"agent","interval":null,"trigger":"becomes_true","enabled":true,"waiting":"it needs a person to run `sensorium approve undecided`","expires":null,"fingerprint":"94b570ccc016c1e870026a1c2ac5715b-5630cd41644281a74ec42d98568d9f14-2e1a523a32bfdff84e2a0c5da914866b","run_on":"here"},{"name":"refused","scope":"<root>/project","kind":"log","source":"../elsewhere.log","author":"agent","interval":null,"trigger":"becomes_true","enabled":true,"waiting":"a person refused it","expires":null,"fingerprint":"94b570ccc016c1e870026a1c2ac5715b-5630cd41644281a74ec42d98568d9f14-116d1bbe74e5e4d874ac474e27992847","run_on":"here"}],"deliveries":[{"scope":"","name":"archive","kind":"command","waiting":""},{"scope":"","name":"printer","kind":"command","waiting":""}],"problems":[]}');
INSERT INTO sensorium.nodes VALUES ('a', '39393634386232393534666463373163', 1798777994.013612, 1798778035.423632, 0, '{"listening":[],"keep":[2592000.0,500000000]}', 0);
INSERT INTO sensorium.receipts VALUES (8, 3, 'told', 1798777999.200407, '', 0);
INSERT INTO sensorium.receipts VALUES (10, 4, 'parked', 1798778034.5565684, 'exit status 1', 1);
INSERT INTO sensorium.receipts VALUES (2, 23, 'told', 1798778034.9376347, '', 0);
INSERT INTO sensorium.receipts VALUES (3, 23, 'told', 1798778034.9376347, '', 0);
INSERT INTO sensorium.receipts VALUES (4, 23, 'told', 1798778034.9376347, '', 0);
INSERT INTO sensorium.receipts VALUES (5, 23, 'told', 1798778034.9376347, '', 0);
INSERT INTO sensorium.receipts VALUES (6, 23, 'told', 1798778034.9376347, '', 0);
INSERT INTO sensorium.receipts VALUES (7, 23, 'told', 1798778034.9376347, '', 0);
INSERT INTO sensorium.receipts VALUES (8, 23, 'told', 1798778034.9376347, '', 0);
INSERT INTO sensorium.receipts VALUES (9, 23, 'told', 1798778034.9376347, '', 0);
INSERT INTO sensorium.receipts VALUES (10, 23, 'told', 1798778034.9376347, '', 0);
INSERT INTO sensorium.receipts VALUES (11, 23, 'told', 1798778034.9376347, '', 0);
INSERT INTO sensorium.runs VALUES (9, 1, 1798777994.082158, '{"time":1798777994.082158,"error":"","output":"following <root>/home/app.log from byte 13","remarks":[],"decisions":[],"signals":[]}');
INSERT INTO sensorium.runs VALUES (11, 1, 1798777994.0823593, '{"time":1798777994.0823593,"error":"","output":"","remarks":[],"decisions":[{"key":null,"reading":{"type":"polls.started","attention":"log","data":{"starts":1}},"reason":"a fact passes ungated","fired":true,"level":null,"threshold":null,"refractory_until":null}],"signals":[1]}');
INSERT INTO sensorium.runs VALUES (5, 1, 1798777994.149965, '{"time":1798777994.149965,"error":"","output":"95","remarks":[],"decisions":[{"key":null,"reading":{"value":"95"},"reason":"it became true","fired":true,"level":95.0,"threshold":90.0,"refractory_until":null}],"signals":[2]}');
INSERT INTO sensorium.runs VALUES (15, 1, 1798777994.1792386, '{"time":1798777994.1792386,"error":"","output":"","remarks":["exit status 1 with nothing on stderr: a quiet run, and no failure"],"decisions":[],"signals":[]}');
INSERT INTO sensorium.runs VALUES (13, 1, 1798777994.5523376, '{"time":1798777994.5523376,"error":"","output":"ready","remarks":[],"decisions":[{"key":null,"reading":{"value":"ready"},"reason":"it became true","fired":true,"level":null,"threshold":null,"refractory_until":null}],"signals":[3]}');
INSERT INTO sensorium.runs VALUES (7, 1, 1798777994.7072816, '{"time":1798777994.7072816,"error":"","output":"{\"type\": \"build.done\", \"data\": {\"build\": 7, \"before\": 0}}\n","remarks":[],"decisions":[{"key":null,"reading":{"type":"build.done","data":{"build":7,"before":0}},"reason":"a fact passes ungated","fired":true,"level":null,"threshold":null,"refractory_until":null}],"signals":[4]}');
INSERT INTO sensorium.runs VALUES (17, 1, 1798777994.7895734, '{"time":1798777994.7895734,"error":"","output":"{\"condition_met\": true, \"message\": \"2 tests fail\"}\n","remarks":[],"decisions":[{"key":null,"reading":{"condition_met":true,"message":"2 tests fail"},"reason":"it became true","fired":true,"level":null,"threshold":null,"refractory_until":null}],"signals":[5]}');
INSERT INTO sensorium.runs VALUES (19, 1, 1798777994.8088126, '{"time":1798777994.8088126,"error":"","output":"following <root>/project/server.log from byte 10","remarks":[],"decisions":[],"signals":[]}');
INSERT INTO sensorium.runs VALUES (21, 1, 1798777994.9015763, '{"time":1798777994.9015763,"error":"","output":"following <root>/elsewhere.log from byte 8","remarks":[],"decisions":[],"signals":[]}');
INSERT INTO sensorium.runs VALUES (5, 2, 1798777995.0882208, '{"time":1798777995.0882208,"error":"","output":"95","remarks":[],"decisions":[{"key":null,"reading":{"value":"95"},"reason":"still true: nothing new to tell","fired":false,"level":95.0,"threshold":90.0,"refractory_until":null}],"signals":[]}');
INSERT INTO sensorium.runs VALUES (17, 2, 1798777995.7911956, '{"time":1798777995.7911956,"error":"","output":"{\"condition_met\": true, \"message\": \"2 tests fail\"}\n","remarks":[],"decisions":[{"key":null,"reading":{"condition_met":true,"message":"2 tests fail"},"reason":"still true: nothing new to tell","fired":false,"level":null,"threshold":null,"refractory_until":null}],"signals":[]}');
INSERT INTO sensorium.runs VALUES (9, 2, 1798777999.2010095, '{"time":1798777999.2010095,"error":"","output":"","remarks":[],"decisions":[{"key":"ERROR the payment failed","reading":{"magnitude":2.0,"message":"ERROR the payment failed","key":"ERROR the payment failed"},"reason":"a new key, and the sum reached the threshold","fired":true,"level":2.0,"threshold":2.0,"refractory_until":null}],"signals":[9]}');
INSERT INTO sensorium.runs VALUES (26, 1, 1798778034.9654946, '{"time":1798778034.9654946,"error":"","output":"watching for build tools in <root>/project; running: none","remarks":[],"decisions":[],"signals":[]}');
INSERT INTO sensorium.sensor_states VALUES (5, 'Command', 'null');
INSERT INTO sensorium.sensor_states VALUES (13, 'Command', 'null');
INSERT INTO sensorium.sensor_states VALUES (11, 'Polls', '1');
INSERT INTO sensorium.sensor_states VALUES (7, 'Script', '{"script":"<root>/home/builds.sh","data":{"build":7,"before":0}}');
INSERT INTO sensorium.sensor_states VALUES (17, 'Script', '{"script":"<root>/project/tests.sh","tells_state":true}');
INSERT INTO sensorium.sensor_states VALUES (19, 'Log', '{"about":["<root>/project/server.log",0],"tail":{"current":[2197068,10,1381811236],"rotated":[],"newest":1798777992949933197},"silent":false}');
INSERT INTO sensorium.sensor_states VALUES (21, 'Log', '{"about":["<root>/elsewhere.log",0],"tail":{"current":[2190939,8,708995178],"rotated":[],"newest":1798777992949964714},"silent":false}');
INSERT INTO sensorium.sensor_states VALUES (15, 'Script', '{"script":"<root>/home/nothing.sh","quiet_exits":2}');
INSERT INTO sensorium.sensor_states VALUES (9, 'Log', '{"about":["<root>/home/app.log",0],"tail":{"current":[2197063,38,773992835],"rotated":[],"newest":1798777998914944162},"silent":false}');
INSERT INTO sensorium.sensor_states VALUES (24, 'Git', 'null');
INSERT INTO sensorium.sensor_states VALUES (26, 'Processes', 'null');
INSERT INTO sensorium.sensors VALUES (15, 'a', '', 'paused', 16, '1698dfae565eeb46233ae5aa98d0aeb6-f207042020bfa7374d79c6d0802afd78', '{"runs":2,"failures":0,"streak":0,"last_run":1798777995.173696,"last_error":"","last_error_time":null,"last_reading":""}', 0, 1e+18, 0, 0, 0, '');
INSERT INTO sensorium.sensors VALUES (9, 'a', '', 'errors', 10, '407a2a97e1ba7a69ea582e9864bbead7-f207042020bfa7374d79c6d0802afd78', '{"runs":4,"failures":0,"streak":0,"last_run":1798778028.9463644,"last_error":"","last_error_time":null,"last_reading":"ERROR the payment failed"}', 0, 0, 0, 1, 0, '');
INSERT INTO sensorium.sensors VALUES (24, 'a', '<root>/project', 'git', 25, 'ca2a417f90b6899f8034a932a37fecaa-605d0d563fb55f71ef9dbc2a7efabaea', '{"runs":0,"failures":0,"streak":0,"last_run":null,"last_error":"","last_error_time":null,"last_reading":""}', 0, 0, 0, 0, 0, '');
INSERT INTO sensorium.sensors VALUES (26, 'a', '<root>/project', 'processes', 27, 'a62be0e28e4dfd175d239af65f8f2908-605d0d563fb55f71ef9dbc2a7efabaea', '{"runs":0,"failures":0,"streak":0,"last_run":null,"last_error":"","last_error_time":null,"last_reading":""}', 0, 0, 0, 0, 0, '');
INSERT INTO sensorium.sensors VALUES (5, 'a', '', 'disk', 6, 'b16d92d78618ace186cd5ab0d6eb3d88-f207042020bfa7374d79c6d0802afd78', '{"runs":42,"failures":0,"streak":0,"last_run":1798778035.0852296,"last_error":"","last_error_time":null,"last_reading":"95"}', 0, 0, 0, 0, 0, '');
INSERT INTO sensorium.sensors VALUES (19, 'a', '<root>/project', 'inside', 20, 'c99a02886c82086477e6f0c578b2c261-5630cd41644281a74ec42d98568d9f14-d67a6d5d00522b2343cb6396ae00144c', '{"runs":2,"failures":0,"streak":0,"last_run":1798778024.9409647,"last_error":"","last_error_time":null,"last_reading":""}', 0, 0, 0, 1, 0, '');
INSERT INTO sensorium.sensors VALUES (7, 'a', '', 'builds', 8, '39593082cc8f78d24b496015a99caea4-02558b5b9ad23453c9b92f4eac788479', '{"runs":41,"failures":0,"streak":0,"last_run":1798778034.7026923,"last_error":"","last_error_time":null,"last_reading":"build.done"}', 0, 0, 0, 0, 0, '');
INSERT INTO sensorium.sensors VALUES (11, 'a', '', 'polls', 12, 'e55c5fcd737b518025fc8929c8cefa09-b669fd032fb51ba67c6b2555301d438d', '{"runs":41,"failures":0,"streak":0,"last_run":1798778034.931123,"last_error":"","last_error_time":null,"last_reading":"polls.started"}', 0, 0, 0, 0, 0, '');
INSERT INTO sensorium.sensors VALUES (21, 'a', '<root>/project', 'approved', 22, '94b570ccc016c1e870026a1c2ac5715b-5630cd41644281a74ec42d98568d9f14-c87e3b57a9fcd0f15e0085905c457d3e', '{"runs":2,"failures":0,"streak":0,"last_run":1798778024.9409013,"last_error":"","last_error_time":null,"last_reading":""}', 0, 0, 0, 1, 0, '');
INSERT INTO sensorium.sensors VALUES (13, 'a', '', 'ready', 14, 'ff142e95e8d0f350bbb52cecf9dcb553-f207042020bfa7374d79c6d0802afd78', '{"runs":1,"failures":0,"streak":0,"last_run":1798777994.5521667,"last_error":"","last_error_time":null,"last_reading":"ready"}', 0, 0, 1, 1, 0, '');
INSERT INTO sensorium.sensors VALUES (17, 'a', '<root>/project', 'tests', 18, 'b547849cc1105d746a2528195acde32d-f6c8b981693c852d393e3e448f9c9b30', '{"runs":41,"failures":0,"streak":0,"last_run":1798778034.7869773,"last_error":"","last_error_time":null,"last_reading":"true: 2 tests fail"}', 0, 0, 0, 0, 0, '');
INSERT INTO sensorium.signals VALUES (1, 1798777994.132678, 0, 0, 'a', 'a', '', '', '', '/sensor/polls', 'c30cbe0e061b2dbb-1', 'polls.started', 1798777994.0823112, 0, NULL, 'polls.started', '', '{"starts":1}');
INSERT INTO sensorium.signals VALUES (2, 1798777994.1507607, 0, 0, 'a', 'a', '', '', '', '/sensor/disk', '037bcd4352c52719-2', 'condition.met', 1798777994.1497743, 2, NULL, '95 is above 90', '', '{"value":95.0}');
INSERT INTO sensorium.signals VALUES (3, 1798777994.552462, 0, 0, 'a', 'a', '', '', '', '/sensor/ready', '9469f083c10505f6-3', 'condition.met', 1798777994.5521667, 2, NULL, 'ready', '', '{"value":"ready"}');
INSERT INTO sensorium.signals VALUES (4, 1798777994.707406, 0, 0, 'a', 'a', '', '', '', '/sensor/builds', 'bae395e775c189fa-4', 'build.done', 1798777994.707228, 2, NULL, 'build.done', '', '{"build":7,"before":0}');
INSERT INTO sensorium.signals VALUES (5, 1798777994.7896667, 0, 0, 'a', 'a', '<root>/project', '', '', '/sensor/tests', 'b89bcf129972ad57-5', 'condition.met', 1798777994.7894554, 2, NULL, '2 tests fail', '', NULL);
INSERT INTO sensorium.signals VALUES (6, 1798777994.8373454, 0, 0, 'a', 'a', '<root>/project', '', 'chat', '/config', '096cc830c9fbf04f-6', 'request.approved', 1798777994.8373454, 1, NULL, 'a person approved the sensor approved', '', '{"name":"approved"}');
INSERT INTO sensorium.signals VALUES (7, 1798777994.8691604, 0, 0, 'a', 'a', '<root>/project', '', 'chat', '/config', 'b58ce27549b36b1e-7', 'request.refused', 1798777994.8691604, 1, NULL, 'a person refused the sensor refused', '', '{"name":"refused"}');
INSERT INTO sensorium.signals VALUES (8, 1798777999.0316079, 0, 0, 'a', 'a', '', '', '', '/emit', 'A1', 'order.made', 1798777999.0316079, 2, NULL, 'order A1', '', NULL);
INSERT INTO sensorium.signals VALUES (9, 1798777999.2010796, 0, 0, 'a', 'a', '', '', '', '/sensor/errors', 'e7800e22be8094ea-9', 'sensor.changed', 1798777999.2008505, 2, 'ERROR the payment failed', 'ERROR the payment failed', '', '{"magnitude":2.0,"count":1}');
INSERT INTO sensorium.signals VALUES (10, 1798777999.339447, 0, 0, 'a', 'a', '', '', '', '/emit', 'cc378d009c2f10e4-10', 'invoice.due', 1798777999.339447, 2, NULL, 'invoice 17', '', NULL);
INSERT INTO sensorium.signals VALUES (11, 1798778034.5566585, 0, 0, 'a', 'a', '', '', '', '/consumer/printer', '1a8c886f0211953b-11', 'consumer.parked', 1798778034.5566585, 2, NULL, 'printer parked signal 10 (invoice 17): exit status 1; `sensorium retry printer` sends it again', '', '{"consumer":"printer","sequence":10,"error":"exit status 1"}');
INSERT INTO sensorium.signals VALUES (12, 1798778036.423297, 0, 0, 'a', 'a', '<root>/project', '', '', '/emit', '829da5b10a0e8594-12', 'note.left', 1798778036.423297, 2, NULL, 'not yet read', '', NULL);
ALTER TABLE ONLY sensorium.commits
    ADD CONSTRAINT commits_pkey PRIMARY KEY (writer);
ALTER TABLE ONLY sensorium.consumers
    ADD CONSTRAINT consumers_owner_role_scope_name_key UNIQUE (owner, role, scope, name);
ALTER TABLE ONLY sensorium.consumers
    ADD CONSTRAINT consumers_pkey PRIMARY KEY (id);
ALTER TABLE ONLY sensorium.counters
    ADD CONSTRAINT counters_pkey PRIMARY KEY (name);
ALTER TABLE ONLY sensorium.declarations
    ADD CONSTRAINT declarations_pkey PRIMARY KEY (section, scope, name, node);
ALTER TABLE ONLY sensorium.fact_ids
    ADD CONSTRAINT fact_ids_pkey PRIMARY KEY (owner, scope, source, id);
ALTER TABLE ONLY sensorium.gate_keys
    ADD CONSTRAINT gate_keys_pkey PRIMARY KEY (sensor, key);
ALTER TABLE ONLY sensorium.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (section, scope, name);
ALTER TABLE ONLY sensorium.memos
    ADD CONSTRAINT memos_pkey PRIMARY KEY (node, name);
ALTER TABLE ONLY sensorium.nodes
    ADD CONSTRAINT nodes_pkey PRIMARY KEY (name);
ALTER TABLE ONLY sensorium.receipts
    ADD CONSTRAINT receipts_pkey PRIMARY KEY (sequence, consumer);
ALTER TABLE ONLY sensorium.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (sensor, number);
ALTER TABLE ONLY sensorium.sensor_states
    ADD CONSTRAINT sensor_states_pkey PRIMARY KEY (sensor);
ALTER TABLE ONLY sensorium.sensors
    ADD CONSTRAINT sensors_pkey PRIMARY KEY (id);
ALTER TABLE ONLY sensorium.sensors
    ADD CONSTRAINT sensors_scope_name_owner_key UNIQUE (scope, name, owner);
ALTER TABLE ONLY sensorium.signals
    ADD CONSTRAINT signals_pkey PRIMARY KEY (sequence);
CREATE INDEX open_receipts ON sensorium.receipts USING btree (consumer, outcome, sequence) WHERE (open = 1);
CREATE INDEX signals_by_source ON sensorium.signals USING btree (source, sequence);
CREATE INDEX signals_by_type ON sensorium.signals USING btree (type, attention, sequence);
