package oracle

import (
	"database/sql"
	"fmt"

	_ "github.com/microsoft/go-mssqldb" // the "sqlserver" driver
)

var sqlServer = &engine{
	quote:         `"`,
	defaultSchema: "dbo",
	foldsCase:     true,
	connect:       func(url string) (*sql.DB, error) { return sql.Open("sqlserver", url) },
	catalog: `
		SELECT SCHEMA_NAME(t.schema_id), t.name, c.name, COALESCE(TYPE_NAME(c.system_type_id), TYPE_NAME(c.user_type_id)),
		       (SELECT COUNT(*) FROM sys.indexes i JOIN sys.index_columns k ON k.object_id = i.object_id AND k.index_id = i.index_id
		        WHERE i.object_id = t.object_id AND i.is_primary_key = 1 AND k.column_id = c.column_id)
		FROM sys.tables t JOIN sys.columns c ON c.object_id = t.object_id
		WHERE t.is_ms_shipped = 0
		ORDER BY t.object_id, c.column_id`,
	read: func(quoted, sqlType string) (class, string) {
		switch sqlType {
		case "bit":
			return integer, "CONVERT(int, " + quoted + ")"
		case "real":
			return single, quoted
		case "float":
			return double, quoted
		case "binary", "varbinary", "image", "timestamp":
			return binary, quoted
		case "date", "time", "smalldatetime", "datetime", "datetime2", "datetimeoffset":
			return temporal, "REPLACE(REPLACE(CONVERT(varchar(40), " + quoted + ", 121), ' +', '+'), ' -', '-')"
		case "uniqueidentifier":
			return text, "LOWER(CONVERT(char(36), " + quoted + "))"
		case "money", "smallmoney":
			return text, quoted
		case "hierarchyid":
			return text, quoted + ".ToString()"
		case "geography", "geometry":
			return text, fmt.Sprintf("N'SRID=' + CONVERT(nvarchar(11), %[1]s.STSrid) + N';' + %[1]s.AsTextZM()", quoted)
		default:
			return text, "CONVERT(nvarchar(max), " + quoted + ")"
		}
	},
}
