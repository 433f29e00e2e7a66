-- The large columns come after eight others, so that the update mask has two bytes.
create table doc (id int primary key, a int, b int, c int, d int, e int, f int, g int,
  body nvarchar(max), raw varbinary(max), old ntext, picture image, tree xml);
insert into doc (id, body, raw, old, picture, tree)
values (1, replicate(convert(nvarchar(max), N'é'), 70000), 0x00ff, N'old', 0x01, N'<a b="1">c</a>'), (2, null, null, null, null, null);
-- stream
update doc set a = 1;
-- stream
update doc set body = null, old = N'new' where id = 1;
update doc set raw = convert(varbinary(max), replicate(convert(varchar(max), 'x'), 100000)) where id = 2;
-- stream
update doc set raw.write(0x01, 50000, 1) where id = 2;
update doc set tree.modify('insert <d/> into (/a)[1]') where id = 1;
-- stream
update doc set id = 3 where id = 1;
delete from doc where id = 2;
