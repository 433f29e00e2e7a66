-- Identical rows stay separate, and an old row lacks a large value that did not change.
-- may reload with trigger: Change Tracking needs a primary key.
create table hit (n int, label varchar(10), body nvarchar(max));
insert into hit values (7, null, N'x'), (7, null, N'x'), (8, 'b', null);
-- stream
insert into hit values (7, null, N'x');
delete top (1) from hit where n = 7;
update top (1) hit set label = 'y' where n = 7;
update hit set body = N'now' where n = 8;
