-- No change table records the rows that a switch moves.
-- not run with trigger: the server refuses to switch a tracked table.
create partition function halves (int) as range right for values (10);
create partition scheme halves as partition halves all to ([PRIMARY]);
create table reading (id int primary key) on halves (id);
insert into reading values (1), (11);
-- stream
create table archive (id int primary key);
alter table reading switch partition 1 to archive;
-- stream
create table current_reading (id int primary key);
-- stream
alter table archive switch to current_reading;
