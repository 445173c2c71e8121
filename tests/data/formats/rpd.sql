-- The columns of rpd's schema, version 3, that matter: a graph's launch, a copy, and a range around both.
CREATE TABLE rocpd_string (id integer PRIMARY KEY, string varchar);
CREATE TABLE rocpd_ustring (id integer PRIMARY KEY, string varchar);
CREATE TABLE rocpd_api (id integer PRIMARY KEY, pid integer, tid integer, start integer, end integer, apiName_id bigint, args_id bigint);
CREATE TABLE rocpd_op (id integer PRIMARY KEY, gpuId integer, queueId integer, start integer, end integer, description_id bigint, opType_id bigint);
CREATE TABLE rocpd_api_ops (id integer PRIMARY KEY, api_id bigint, op_id bigint);
CREATE TABLE rocpd_copyapi (api_ptr_id bigint PRIMARY KEY, size integer);
CREATE TABLE rocpd_monitor (id integer PRIMARY KEY, deviceType varchar, deviceId integer, monitorType varchar, start integer, end integer, value varchar);
INSERT INTO rocpd_string VALUES (1, ''), (2, 'UserMarker'), (3, 'hipGraphLaunch'), (4, 'hipMemcpy'), (5, 'Task'), (6, 'first'), (7, 'second'), (8, 'CopyDeviceToHost');
INSERT INTO rocpd_ustring VALUES (1, ''), (2, 'step');
INSERT INTO rocpd_api VALUES (1, 70, 71, 5000000000, 5000090000, 2, 2), (2, 70, 71, 5000001000, 5000009000, 3, 1), (3, 70, 71, 5000010000, 5000080000, 4, 1);
INSERT INTO rocpd_op VALUES (1, 2, 1, 5000020000, 5000030000, 6, 5), (2, 2, 1, 5000030000, 5000050000, 7, 5), (3, 2, 0, 5000060000, 5000070000, 1, 8);
INSERT INTO rocpd_api_ops VALUES (1, 2, 1), (2, 2, 2), (3, 3, 3);
INSERT INTO rocpd_copyapi VALUES (3, 4096);
INSERT INTO rocpd_monitor VALUES (1, 'gpu', 0, 'sclk', 5000000000, 5000090000, '1700');
