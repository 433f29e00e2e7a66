create schema [odd one];
GO
create table [odd one].[it's]]a] ([key] uniqueidentifier, [a b] nvarchar(10), [é] int, primary key ([a b], [key]));
insert into [odd one].[it's]]a] values ('ffffffff-0000-0000-0000-000000000001', N'it''s', 1), ('00000000-0000-0000-0000-000000000002', N'b', 2);
-- stream
update [odd one].[it's]]a] set [é] = 3 where [é] = 1;
delete from [odd one].[it's]]a] where [é] = 2;
