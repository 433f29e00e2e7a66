package oracle

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
)

// Options narrow a comparison. The zero value is the strictest.
type Options struct {
	// Tables limits the comparison to the source's tables of these names.
	Tables []string
	// MayReject lists, as table.column, where the target may hold NULL for a value
	// that it has recorded in _tailrace_rejects. Any other reject is a difference.
	MayReject []string
}

// Compare returns nil if each of the source's tables is at the target with the same
// columns and the same multiset of rows. Nothing may write to the source meanwhile.
func Compare(ctx context.Context, sourceURL, targetURL string, options Options) error {
	source, err := Open(sourceURL)
	if err != nil {
		return fmt.Errorf("open the source: %w", err)
	}
	defer source.Close()
	target, err := Open(targetURL)
	if err != nil {
		return fmt.Errorf("open the target: %w", err)
	}
	defer target.Close()
	return CompareOpen(ctx, source, target, options)
}

// CompareOpen is [Compare] for databases that are open.
func CompareOpen(ctx context.Context, source, target *Database, options Options) error {
	sourceTables, err := source.tables(ctx)
	if err != nil {
		return fmt.Errorf("list the source's tables: %w", err)
	}
	targetTables, err := target.tables(ctx)
	if err != nil {
		return fmt.Errorf("list the target's tables: %w", err)
	}
	rejects, err := readRejects(ctx, target, targetTables, options.MayReject)
	if err != nil {
		return err
	}

	var differences []error
	names, compared := namer{}, 0
	for _, t := range sourceTables {
		if t.own() || options.Tables != nil && !slices.Contains(options.Tables, t.name) {
			continue
		}
		compared++
		name := targetName(source.engine, target.engine, t.tableName)
		name.name = names.distinct(target.engine, name.schema, name.name)
		p := pair{source: side{source, t}, target: side{target, find(targetTables, name)}, rejects: rejects}
		if err := p.compare(ctx); err != nil {
			differences = append(differences, fmt.Errorf("table %s: %w", target.engine.qualified(name), err))
		}
	}
	if compared < max(1, len(options.Tables)) {
		return fmt.Errorf("the source has only %d tables to compare", compared)
	}
	return errors.Join(differences...)
}

func find(tables []*table, name tableName) *table {
	if i := slices.IndexFunc(tables, func(t *table) bool { return t.tableName == name }); i >= 0 {
		return tables[i]
	}
	return nil
}

type side struct {
	db    *Database
	table *table
}

// pair is one table at both ends.
type pair struct {
	source, target side
	rejects        []reject
	spellings      []spelling
}

func (p *pair) compare(ctx context.Context) error {
	if p.target.table == nil {
		return errors.New("missing at the target")
	}
	if err := p.alignColumns(); err != nil {
		return err
	}
	if err := p.chooseSpellings(ctx); err != nil {
		return err
	}
	// Digests first, so that large equal tables need no memory.
	var want, got digest
	var group errgroup.Group
	group.Go(func() (err error) { want, err = p.digest(ctx, p.source); return err })
	group.Go(func() (err error) { got, err = p.digest(ctx, p.target); return err })
	if err := group.Wait(); err != nil || want == got {
		return err
	}
	if want.rows != got.rows && max(want.rows, got.rows) > rowsWorthListing {
		return fmt.Errorf("%d rows at the source, %d at the target", want.rows, got.rows)
	}
	return p.compareRows(ctx)
}

const rowsWorthListing = 10_000

// alignColumns puts the target's columns in the source's order.
func (p *pair) alignColumns() error {
	aligned, names := &table{tableName: p.target.table.tableName}, namer{}
	for _, c := range p.source.table.columns {
		name := names.distinct(p.target.db.engine, "", c.name)
		i := slices.IndexFunc(p.target.table.columns, func(c column) bool { return c.name == name })
		if i < 0 {
			return fmt.Errorf("column %q is not among the target's %v", name, p.target.table.columns)
		}
		aligned.columns = append(aligned.columns, p.target.table.columns[i])
	}
	if len(aligned.columns) != len(p.target.table.columns) {
		return fmt.Errorf("the source has the columns %v, the target %v", p.source.table.columns, p.target.table.columns)
	}
	p.target.table = aligned
	return nil
}

func (p *pair) chooseSpellings(ctx context.Context) error {
	e := p.source.db.engine
	for _, c := range p.source.table.columns {
		class, _ := e.read("", c.sqlType)
		spell := spellingOf(class)
		switch {
		case class == loose && p.target.db.engine == sqlite:
			spell = withClass
		case class == loose:
			var holdsReals bool
			query := fmt.Sprintf("SELECT EXISTS (SELECT 1 FROM %s WHERE typeof(%s) = 'real')", e.qualified(p.source.table.tableName), e.identifier(c.name))
			if err := p.source.db.QueryRowContext(ctx, query).Scan(&holdsReals); err != nil {
				return err
			}
			spell = mixedSpelling(holdsReals)
		}
		p.spellings = append(p.spellings, spell)
	}
	return nil
}

// encode appends a row in a form that equal rows, and only they, share.
func (p *pair) encode(encoded []byte, row []cell) []byte {
	for i, c := range row {
		if c.class == null {
			encoded = append(encoded, '-')
			continue
		}
		spelled := p.spellings[i](c)
		encoded = append(append(strconv.AppendInt(encoded, int64(len(spelled)), 10), ':'), spelled...)
	}
	return encoded
}

type digest struct{ rows, sum uint64 }

var seed = maphash.MakeSeed()

func (p *pair) digest(ctx context.Context, s side) (d digest, err error) {
	var encoded []byte
	err = s.db.scan(ctx, s.table, func(row []cell) {
		encoded = p.encode(encoded[:0], row)
		d.rows++
		d.sum += maphash.Bytes(seed, encoded)
	})
	return d, err
}

// compareRows lists the rows that only one side has, after allowing for rejects.
func (p *pair) compareRows(ctx context.Context) error {
	unmatched := map[string][][]cell{}
	err := p.target.db.scan(ctx, p.target.table, func(row []cell) {
		key := string(p.encode(nil, row))
		unmatched[key] = append(unmatched[key], slices.Clone(row))
	})
	if err != nil {
		return err
	}
	match := func(row []cell) bool {
		key := string(p.encode(nil, row))
		found := len(unmatched[key]) > 0
		if found {
			unmatched[key] = unmatched[key][1:]
		}
		return found
	}
	var missing, extra [][]cell
	err = p.source.db.scan(ctx, p.source.table, func(row []cell) {
		if !match(row) && !match(p.withoutRejected(row)) {
			missing = append(missing, slices.Clone(row))
		}
	})
	for _, rows := range unmatched {
		extra = append(extra, rows...)
	}
	if err != nil || len(missing)+len(extra) == 0 {
		return err
	}
	return fmt.Errorf("columns %v\n  %d rows only at the source:%s\n  %d rows only at the target:%s",
		p.target.table.columns, len(missing), p.list(missing), len(extra), p.list(extra))
}

func (c column) String() string { return c.name + " " + c.sqlType + ";" }

func (p *pair) list(rows [][]cell) string {
	var lines []string
	for _, row := range rows {
		line := "\n   "
		for i, c := range row {
			if c.class == null {
				line += " NULL"
			} else {
				line += fmt.Sprintf(" %.70q", p.spellings[i](c))
			}
		}
		lines = append(lines, line)
	}
	slices.Sort(lines)
	return strings.Join(lines[:min(len(lines), 6)], "")
}
