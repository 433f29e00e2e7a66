-- The statement does not show the values that the rows get.
create table code (id int primary key, c char(5));
create table zero (id int primary key);
insert into code values (1, 'a');
insert into zero values (1);
-- stream
alter table zero add d double default -0.0;
set sql_mode = 'PAD_CHAR_TO_FULL_LENGTH';
alter table code modify c varchar(9);
