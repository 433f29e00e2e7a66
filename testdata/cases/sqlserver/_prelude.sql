exec sp_configure 'max text repl size', -1;
reconfigure;
GO
