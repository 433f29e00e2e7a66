-- Dropping a partition logs no rows.
-- may reload with trigger: no trigger fires for it
create table reading (day date, n int, primary key (day, n)) partition by range columns (day) (
  partition jan values less than ('2024-02-01'), partition feb values less than ('2024-03-01'), partition rest values less than (maxvalue));
create table score (n int) partition by range (n) (partition low values less than (0), partition high values less than maxvalue);
insert into reading values ('2023-01-01', 1), ('2024-01-31', 1), ('2024-02-01', 1), ('2024-03-01', 1), ('2024-04-01', 1);
insert into score values (null), (-1), (0);
-- stream
alter table reading reorganize partition rest into (partition mar values less than ('2024-04-01'), partition rest values less than (maxvalue));
alter table reading drop partition jan;
insert into reading values ('2024-01-15', 2);
alter table reading truncate partition mar;
alter table score drop partition low;
