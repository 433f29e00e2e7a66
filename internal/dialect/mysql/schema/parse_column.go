package schema

import (
	"cmp"
	"slices"
	"strings"

	"tailrace/change"
)

// synonyms give the printed name of each other spelling of a type, longer phrases first.
var synonyms = [][2]string{
	{"CHARACTER VARYING", "varchar"}, {"CHAR VARYING", "varchar"}, {"CHARACTER", "char"}, {"VARCHARACTER", "varchar"},
	{"LONG VARBINARY", "mediumblob"}, {"LONG VARCHAR", "mediumtext"}, {"LONG", "mediumtext"},
	{"DOUBLE PRECISION", "double"}, {"FLOAT8", "double"}, {"FLOAT4", "float"},
	{"INTEGER", "int"}, {"INT1", "tinyint"}, {"INT2", "smallint"}, {"INT3", "mediumint"}, {"MIDDLEINT", "mediumint"},
	{"INT4", "int"}, {"INT8", "bigint"}, {"NUMERIC", "decimal"}, {"DEC", "decimal"}, {"FIXED", "decimal"},
	{"GEOMCOLLECTION", "geometrycollection"},
}

// columnSpec is a column as a statement gives it, before its table's defaults apply.
type columnSpec struct {
	Column
	binaryCollation bool
	saysNull        bool
	literal         *literal
	indexes         []Index
	foreignKeys     []ForeignKey
}

func (p *parser) column(table Name) *columnSpec {
	spec := &columnSpec{Column: Column{Name: p.identifier(), Nullable: true}}
	p.columnType(spec)
	for !p.atItemEnd() && !p.at("FIRST", "AFTER", "PARTITION") {
		if !p.typeAttribute(spec) && !p.valueAttribute(spec) && !p.keyAttribute(spec, table) && !p.idleAttribute() {
			if !p.printed {
				p.fail()
			}
			p.skip()
		}
	}
	return spec
}

func (p *parser) columnType(spec *columnSpec) {
	switch {
	case p.accept("BOOL", "BOOLEAN"):
		spec.Base, spec.Size = "tinyint", 1
	case p.accept("SERIAL"):
		spec.Base, spec.Unsigned, spec.Nullable, spec.AutoIncrement = "bigint", true, false, true
		spec.indexes = []Index{{Unique: true, Columns: []string{spec.Name}}}
	case p.accept("NVARCHAR", "NCHAR VARCHAR", "NCHAR VARYING", "NATIONAL VARCHAR", "NATIONAL CHAR VARYING", "NATIONAL CHARACTER VARYING"):
		spec.Base, spec.Charset = "varchar", "utf8mb3"
	case p.accept("NCHAR", "NATIONAL CHAR", "NATIONAL CHARACTER"):
		spec.Base, spec.Charset = "char", "utf8mb3"
	case p.accept("REAL"):
		if spec.Base = "double"; p.SQLMode&modeRealAsFloat != 0 {
			spec.Base = "float"
		}
	case p.MariaDB && p.accept("JSON"):
		spec.Base, spec.Encoding = "longtext", Encoding{"utf8mb4", "utf8mb4_bin"}
	default:
		if at := slices.IndexFunc(synonyms, func(s [2]string) bool { return p.accept(s[0]) }); at >= 0 {
			spec.Base = synonyms[at][1]
		} else if spec.Base = strings.ToLower(p.identifier()); spec.Kind() == change.Native && !p.printed {
			p.fail()
		}
	}
	p.typeArguments(spec)
}

func (p *parser) typeArguments(spec *columnSpec) {
	switch spec.Base {
	case "enum", "set":
		p.list(func() { spec.Labels = append(spec.Labels, p.label()) })
		return
	case "char", "binary", "bit":
		spec.Size = 1
	case "decimal":
		spec.Size = 10
	}
	if !p.accept("(") {
		return
	}
	spec.Size = p.integer()
	scaled := p.accept(",")
	if scaled {
		spec.Scale = p.integer()
	}
	p.expect(")")
	switch {
	case spec.Base == "time" || spec.Base == "datetime" || spec.Base == "timestamp":
		spec.Size, spec.Scale = 0, spec.Size
	case spec.Base == "float" && !scaled:
		if spec.Size > 24 {
			spec.Base = "double"
		}
		spec.Size = 0
	case spec.Base == "year" && spec.Size == 4:
		spec.Size = 0
	}
}

// label reads a label as the server would print it; see [Column.Doubtful].
func (p *parser) label() string {
	value := p.literal()
	if value.kind != textLiteral && value.kind != bytesLiteral || value.kind == bytesLiteral && !p.printed {
		p.fail()
	}
	return strings.Map(func(r rune) rune {
		if r > 0xffff {
			return '?'
		}
		return r
	}, strings.TrimRight(value.text, " "))
}

func (p *parser) encoding(into *Encoding) bool {
	switch {
	case p.accept("CHARACTER SET", "CHAR SET", "CHARSET"):
		into.Charset = p.setting()
	case p.accept("COLLATE"):
		into.Collation = p.setting()
	default:
		return false
	}
	if into.Charset == "default" || into.Collation == "default" {
		p.fail()
	}
	return true
}

func (p *parser) typeAttribute(spec *columnSpec) bool {
	switch {
	case p.accept("UNSIGNED", "ZEROFILL"):
		spec.Unsigned = spec.Base != "year"
	case p.accept("BINARY"):
		spec.binaryCollation = true
	default:
		return p.accept("SIGNED") || p.encoding(&spec.Encoding)
	}
	return true
}

func (p *parser) valueAttribute(spec *columnSpec) bool {
	switch {
	case p.accept("NOT NULL"):
		spec.Nullable = false
	case p.accept("NULL"):
		spec.saysNull = true
	case p.accept("DEFAULT"):
		spec.literal = p.literal()
	case p.accept("ON UPDATE"):
		p.literal()
	case p.accept("AUTO_INCREMENT"):
		spec.AutoIncrement, spec.Nullable = true, false
	case p.accept("GENERATED ALWAYS AS", "AS"):
		spec.Generated, spec.RowEnd = true, p.at("ROW END")
		if !p.accept("ROW START", "ROW END") {
			for _, input := range p.skip() {
				if input.kind == text {
					spec.Inputs = append(spec.Inputs, "'"+input.text+"'")
				} else {
					spec.Inputs = append(spec.Inputs, strings.ToLower(input.text))
				}
			}
		}
	default:
		return false
	}
	return true
}

func (p *parser) keyAttribute(spec *columnSpec, table Name) bool {
	columns := []string{spec.Name}
	switch {
	case p.accept("PRIMARY KEY", "KEY"):
		spec.indexes = append(spec.indexes, Index{Name: primaryName, Unique: true, Columns: columns})
	case p.accept("UNIQUE KEY", "UNIQUE"):
		spec.indexes = append(spec.indexes, Index{Unique: true, Columns: columns})
	case p.at("REFERENCES"):
		// MySQL before 9 ignores this clause. Where a later one does not, the catalog shows it.
		if key := p.references(ForeignKey{Columns: columns}, table); p.MariaDB {
			spec.foreignKeys = append(spec.foreignKeys, key)
		}
	default:
		return false
	}
	return true
}

// idleAttribute passes over an attribute that has no bearing on cells.
func (p *parser) idleAttribute() bool {
	switch {
	case p.accept("VIRTUAL", "STORED", "PERSISTENT", "VISIBLE", "INVISIBLE", "NOT ENFORCED", "ENFORCED", "NOT SECONDARY", "CONSTRAINT CHECK"):
		if p.at("(") {
			p.skip()
		}
	case p.accept("COMMENT", "COLUMN_FORMAT", "STORAGE", "SRID", "REF_SYSTEM_ID", "CHECK", "COMPRESSED ="):
		p.accept("=")
		p.skip()
	default:
		return p.accept("COMPRESSED")
	}
	return true
}

// NewEncoding takes the names that the server gives.
func NewEncoding(charset, collation string) Encoding {
	return Encoding{charset, collation}.within(Encoding{})
}

// within completes an encoding from that of what encloses it.
func (e Encoding) within(outer Encoding) Encoding {
	if e == (Encoding{}) {
		return outer
	}
	if prefix, _, _ := strings.Cut(e.Collation, "_"); e.Charset == "" && prefix != "uca1400" {
		e.Charset = prefix
	}
	if e.Charset = cmp.Or(e.Charset, outer.Charset); e.Charset == "utf8" {
		e.Charset = "utf8mb3"
	}
	return e
}

// resolve makes the column that the server makes of the spec in a table.
func (p *parser) resolve(spec *columnSpec, table *Table) Column {
	column := spec.Column
	if column.Encoding = (Encoding{}); column.Encoded() {
		column.Encoding = spec.within(table.Default)
		if spec.binaryCollation {
			column.Collation = column.Charset + "_bin"
		}
	}
	if column.Charset == "binary" && column.Labels == nil {
		column.Base, column.Encoding = strings.NewReplacer("char", "binary", "text", "blob").Replace(column.Base), Encoding{}
	}
	if column.LengthBytes() > 0 && column.Size > 0 {
		column.fitSizeClass(column.Size)
	}
	value := spec.literal
	// Whether a bare TIMESTAMP is NULL or the time of day depends on a session setting.
	if column.Base == "timestamp" && !spec.saysNull && value == nil && !p.printed {
		value = &literal{kind: expression}
	}
	column.Default, column.StatesDefault = p.constant(&column, value), spec.literal != nil
	return column
}

// fitSizeClass chooses the smallest text or blob type for so many characters.
func (c *Column) fitSizeClass(characters int) {
	class := 0
	for class < len(sizeClasses)-1 && characters*CharacterBytes(c.Charset) >= 1<<(8*(class+1)) {
		class++
	}
	c.Base, c.Size = sizeClasses[class]+c.Base[len(c.Base)-len("text"):], 0
}
