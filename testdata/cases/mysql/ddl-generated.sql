-- These statements give a generated column other values, and log no rows.
create table visit (id int primary key, code varchar(12) as (concat('v', id)) stored);
create table login (id int primary key, name varchar(9) character set latin1, size int as (length(name)) stored);
create table shirt (id int primary key, size enum('s', 'l'), place int as (size + 0) stored);
insert into shirt (id, size) values (1, 'l');
insert into visit (id) values (1);
insert into login (id, name) values (1, 'Zoë');
-- stream
alter table visit modify code varchar(12) as (concat('V', id)) stored;
alter table login modify name varchar(9) character set utf8mb4;
alter table shirt modify size enum('s', 'm', 'l');
