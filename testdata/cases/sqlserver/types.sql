-- The same extremes come through the load and through the stream.
create table sample (id int primary key, flag bit, tiny tinyint, big bigint, single real, wide float,
  exact decimal(38, 10), cash money, fixed char(4), narrow varchar(10), unicode nvarchar(10), bytes varbinary(4),
  guid uniqueidentifier, day date, clock time(7), coarse datetime, fine datetime2(7), micro datetime2(6), zoned datetimeoffset(7),
  node hierarchyid, place geography, stamp rowversion);
insert into sample values
  (1, 1, 255, -9223372036854775808, 0.1, 1.7976931348623157e308, -9999999999999999999999999999.9999999999, -922337203685477.5808,
   'a', 'é€', N'😀 ', 0x0001, '00112233-4455-6677-8899-aabbccddeeff', '00010101', '23:59:59.9999999', '17530101 00:00:00.003',
   '9999-12-31T23:59:59.9999999', '2024-02-29T01:02:03.000001', '2024-01-02T03:04:05.1234567-09:30',
   '/1/2/', geography::Point(47.6, -122.3, 4326), default);
insert into sample (id) values (2);
-- stream
insert into sample (id, flag, tiny, big, single, wide, exact, cash, fixed, narrow, unicode, bytes, guid, day, clock, coarse, fine, micro, zoned, node, place)
select id + 2, flag, tiny, big, single, wide, exact, cash, fixed, narrow, unicode, bytes, guid, day, clock, coarse, fine, micro, zoned, node, place from sample;
update sample set narrow = '', bytes = 0x where id = 2;
