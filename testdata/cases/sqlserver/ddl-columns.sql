create table item (id int primary key, name varchar(10), gone int);
insert into item values (1, 'a', 1), (2, 'b', 2);
-- stream
alter table item add qty int not null default 7;
GO
update item set qty = 8 where id = 1;
-- stream
update item set gone = 3;
alter table item drop column gone;
GO
insert into item values (3, 'c', 9);
-- stream
alter table item alter column name nvarchar(40);
GO
update item set name = N'longer than it was, 長い' where id = 2;
create table later (id int primary key);
insert into later values (1);
