package sqlserver

import (
	"context"
	"fmt"
	"slices"

	"tailrace/internal/dialect/sqlserver"
)

const instancesPerTable = 2

// instance is a capture instance: a change table with the columns that its table had then.
type instance struct {
	name, schema, table string
	source              int32
	// record tells it from an earlier one of the same name.
	record string
	// start is where its changes are complete from. Clean-up raises it. It is zero until the server has set it.
	start   lsn
	columns map[int32]capturedColumn
}

type capturedColumn struct {
	name string
	// ordinal counts from 1, and places the column in the update mask.
	ordinal int
}

const (
	instancesQuery = `SELECT i.object_id, i.capture_instance, i.source_object_id, COALESCE(OBJECT_SCHEMA_NAME(i.source_object_id), N''),
 COALESCE(OBJECT_NAME(i.source_object_id), N''), CONCAT(i.object_id, N' ', CONVERT(nvarchar(23), i.create_date, 121)), i.start_lsn
FROM cdc.change_tables AS i ORDER BY i.create_date, i.object_id`
	capturedQuery = "SELECT c.object_id, COALESCE(c.column_id, 0), c.column_name, c.column_ordinal FROM cdc.captured_columns AS c"
)

// readInstances lists them from the oldest.
func readInstances(ctx context.Context, s *session, withColumns bool) (instances []*instance, err error) {
	var (
		next           instance
		object, column int32
		captured       capturedColumn
		byObject       = map[int32]*instance{}
	)
	fields := []any{&object, &next.name, &next.source, &next.schema, &next.table, &next.record, &next.start}
	err = sqlserver.Each(ctx, s, instancesQuery, fields, func() error {
		next.columns = map[int32]capturedColumn{}
		byObject[object] = new(next)
		instances = append(instances, byObject[object])
		return nil
	})
	if err == nil && withColumns {
		err = sqlserver.Each(ctx, s, capturedQuery, []any{&object, &column, &captured.name, &captured.ordinal}, func() error {
			if i := byObject[object]; i != nil {
				i.columns[column] = captured
			}
			return nil
		})
	}
	if err != nil {
		return nil, fmt.Errorf("list the capture instances: %w", err)
	}
	return instances, nil
}

func (i *instance) covers(t *table) bool {
	return !slices.ContainsFunc(t.Columns, func(c sqlserver.Column) bool { return !c.Computed && i.columns[c.ID].name != c.Name })
}

func changeTable(instance string) string { return "cdc." + sqlserver.Quote(instance+"_CT") }

func enable(schema, table, instance string) string {
	return "EXEC sys.sp_cdc_enable_table " + naming(schema, table, instance) + ", @role_name = NULL, @supports_net_changes = 0"
}

func (i *instance) object() object {
	return object{
		description: fmt.Sprintf("capture instance %s of %s.%s", i.name, i.schema, i.table),
		removal:     "EXEC sys.sp_cdc_disable_table " + naming(i.schema, i.table, i.name),
	}
}

func naming(schema, table, instance string) string {
	return fmt.Sprintf("@source_schema = %s, @source_name = %s, @capture_instance = %s",
		sqlserver.Literal(schema), sqlserver.Literal(table), sqlserver.Literal(instance))
}
