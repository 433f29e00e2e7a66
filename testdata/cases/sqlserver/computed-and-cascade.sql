-- A change table has NULL for a computed column, and rows of its own for a cascade.
create table basket (id int primary key);
create table line (id int identity primary key, basket int references basket on delete cascade on update cascade,
  qty int, price money, total as qty * price persisted, label as concat(N'#', id));
insert into basket values (1), (2);
insert into line (basket, qty, price) values (1, 2, 1.25), (2, 3, null);
-- stream
insert into line (basket, qty, price) output inserted.id values (1, 4, 0.5);
update line set price = 2 where basket = 2;
update basket set id = 3 where id = 2;
-- stream
delete from basket where id = 1;
