-- Updates of a key or a unique index reach the change table as deletes and inserts.
-- may reload with trigger: a key that is inserted and deleted between two runs may or may not have existed.
create table seat (id int primary key, code int not null unique, holder nvarchar(20));
insert into seat values (1, 10, N'a'), (2, 20, N'b'), (3, 30, N'c');
-- stream
update seat set id = id + 1;
-- stream
update seat set code = 40 - code;
update seat set id = 6 - id;
-- stream
merge seat as s using (values (2, 77), (9, 99)) as n (id, code) on s.id = n.id
when matched then update set code = n.code
when not matched then insert (id, code) values (n.id, n.code);
