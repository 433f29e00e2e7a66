-- Reorganizing a list partition deletes the rows whose values it no longer lists, and logs none of them.
create table shop (region int, id int, primary key (region, id)) partition by list (region) (
  partition north values in (1, 2), partition south values in (3));
insert into shop values (1, 1), (2, 2), (3, 3);
-- stream
alter table shop reorganize partition north into (partition north values in (1));
