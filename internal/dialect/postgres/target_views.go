package postgres

import (
	"context"
	"fmt"
	"slices"

	"tailrace/internal/dialect"
)

// viewsSQL lists the views over a table, each after those that it reads, with the
// script that makes it again. It leaves out those that have triggers, rules or
// defaults, so that the server refuses the change rather than have them lost.
const viewsSQL = `
WITH RECURSIVE over (oid, depth) AS (
	SELECT %s::oid, 0
	UNION
	SELECT r.ev_class, depth + 1 FROM over
	JOIN pg_depend d ON d.refclassid = 'pg_class'::regclass AND d.refobjid = over.oid AND d.classid = 'pg_rewrite'::regclass
	JOIN pg_rewrite r ON r.oid = d.objid AND r.ev_class <> over.oid
	WHERE depth < 100
), views AS (
	SELECT c.*, format('%%I.%%I', n.nspname, c.relname) AS name, (SELECT max(depth) FROM over WHERE over.oid = c.oid) AS depth
	FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
	WHERE c.oid IN (SELECT oid FROM over) AND c.relkind = 'v' AND NOT c.relhastriggers
		AND NOT EXISTS (SELECT FROM pg_rewrite WHERE ev_class = c.oid AND rulename <> '_RETURN')
		AND NOT EXISTS (SELECT FROM pg_attrdef WHERE adrelid = c.oid)
)
SELECT name, concat(
	'CREATE VIEW ', name, ' WITH (' || array_to_string(reloptions, ', ') || ')' , ' AS ', pg_get_viewdef(v.oid),
	format('ALTER VIEW %%s OWNER TO %%s;', name, relowner::regrole),
	(SELECT string_agg(format('REVOKE ALL ON %%s FROM %%s;', name, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END), '')
		FROM pg_default_acl, aclexplode(defaclacl) WHERE defaclobjtype = 'r' AND grantee <> relowner),
	(SELECT string_agg(format('GRANT %%s %%s ON %%s TO %%s %%s;', privilege_type, columns, name,
			CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END), '')
		FROM (SELECT '', relacl UNION ALL SELECT format('(%%I)', attname), attacl FROM pg_attribute WHERE attrelid = v.oid) AS granted (columns, acl),
			aclexplode(acl)),
	(SELECT string_agg(format('COMMENT ON %%s IS %%L;', coalesce('COLUMN ' || name || '.' || quote_ident(attname), 'VIEW ' || name), description), '')
		FROM pg_description LEFT JOIN pg_attribute ON attrelid = objoid AND attnum = objsubid
		WHERE classoid = 'pg_class'::regclass AND objoid = v.oid))
FROM views v ORDER BY depth`

// withoutViews drops the views over a table for the time of a change, within the open transaction.
func (s *targetSession) withoutViews(ctx context.Context, table dialect.Name, change func() error) error {
	views, err := s.Query(ctx, fmt.Sprintf(viewsSQL, s.relation(table)))
	if err != nil {
		return err
	}
	for _, view := range slices.Backward(views) {
		if _, err := s.Exec(ctx, "DROP VIEW "+view[0]); err != nil {
			return fmt.Errorf("a column's type changed, and the view %s at the target is in the way: drop it, and create it again afterwards: %w", view[0], err)
		}
	}
	if err := change(); err != nil {
		return err
	}
	for _, view := range views {
		if _, err := s.Exec(ctx, view[1]); err != nil {
			return fmt.Errorf("the view %s at the target does not work with a column's new type: change or drop it: %w", view[0], err)
		}
	}
	return nil
}
