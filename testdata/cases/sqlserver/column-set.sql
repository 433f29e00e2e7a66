-- CDC does not capture what is written through a column set.
-- may reload with log: such a table is only loaded.
create table part (id int primary key, width int sparse null, extras xml column_set for all_sparse_columns);
insert into part (id, width) values (1, 1);
-- stream
update part set extras = N'<width>2</width>';
