-- A cascade can lead back into its own table, and to the very row that set it off.
create table node (id int primary key, up int, foreign key (up) references node (id) on delete cascade);
insert into node values (1, null), (2, 1), (3, 2), (4, 4), (5, 4), (6, null), (7, 6);
-- stream
delete from node where id in (1, 3);
-- stream
insert into node values (904, 904), (905, 904);
delete from node where id = 904;
-- stream
delete from node where id = 4;
