package schema

import (
	"encoding/hex"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"tailrace/change"
)

type literalKind int

const (
	expression literalKind = iota
	nullLiteral
	textLiteral
	numberLiteral
	bytesLiteral
	bitsLiteral
)

type literal struct {
	kind literalKind
	text string
}

// literal reads a default value. Whatever is not a plain constant is an expression.
func (p *parser) literal() *literal {
	switch {
	case p.at("("):
		if inner := p.skip(); len(inner) == 3 && inner[1].kind == number {
			return &literal{numberLiteral, inner[1].text}
		}
		return &literal{}
	case p.accept("NULL"):
		return &literal{kind: nullLiteral}
	case p.accept("TRUE"):
		return &literal{numberLiteral, "1"}
	case p.accept("FALSE"):
		return &literal{numberLiteral, "0"}
	case p.accept("-") && p.peek().kind == number:
		return &literal{numberLiteral, "-" + p.next().text}
	}
	p.accept("+", "_utf8mb4", "_utf8mb3", "_utf8", "N")
	first := p.next()
	switch first.kind {
	case number:
		return &literal{numberLiteral, first.text}
	case text:
		for p.peek().kind == text {
			first.text += p.next().text
		}
		return &literal{textLiteral, first.text}
	default:
		return p.prefixedLiteral(strings.ToLower(first.text))
	}
}

func (p *parser) prefixedLiteral(prefix string) *literal {
	var digits string
	switch {
	case p.peek().kind == text:
		digits = p.next().text
	case strings.HasPrefix(prefix, "0x") || strings.HasPrefix(prefix, "0b"):
		prefix, digits = prefix[1:2], prefix[2:]
	case p.at("("):
		p.skip()
	}
	if decoded, err := hex.DecodeString(digits); prefix == "x" && err == nil {
		return &literal{bytesLiteral, string(decoded)}
	}
	if bits, err := strconv.ParseUint(digits, 2, 64); prefix == "b" && err == nil {
		return &literal{bitsLiteral, strconv.FormatUint(bits, 10)}
	}
	return &literal{}
}

var (
	decimalPattern = regexp.MustCompile(`^(-?\d+)(?:\.(\d*))?$`)
	momentPattern  = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)(?: (\d\d:\d\d:\d\d)(?:\.(\d+))?)?$`)
	timePattern    = regexp.MustCompile(`^(-?\d+:\d\d:\d\d)(?:\.(\d+))?$`)
)

// constant returns the cell that a default gives, or nil if that is not certain.
func (p *parser) constant(c *Column, value *literal) change.Cell {
	if value == nil {
		value = c.implicitDefault()
	}
	switch {
	case c.Generated || c.AutoIncrement || value.kind == expression:
		return nil
	case value.kind == nullLiteral:
		return change.Null
	case value.text == "" && p.MariaDB && p.SQLMode&modeEmptyStringIsNull != 0:
		return nil
	case c.Kind() == change.Text || c.Kind() == change.Bytes:
		if content, certain := p.stringConstant(c, value); certain {
			return change.AppendCell(nil, content)
		}
		return nil
	case value.kind == bytesLiteral || c.Base == "bit" && value.kind == textLiteral:
		return nil
	}
	cell, err := change.AppendParsed(nil, c.Kind(), []byte(p.scalarText(c, value.text)))
	if err != nil || c.Kind() == change.JSON || c.Kind() == change.Native {
		return nil
	}
	return cell
}

// defaultRow is a [change.Column.Default]. Only of a time is it safe to say that what is not a known constant is computed.
func (c *Column) defaultRow() change.Row {
	switch kind := c.Kind(); {
	case c.Nullable || !c.StatesDefault:
		return nil
	case c.Default != nil:
		return append(change.BeginRow(nil, 1), c.Default...)
	case kind == change.Timestamp || kind == change.TimestampTZ:
		return append(change.BeginRow(nil, 1), change.Absent...)
	default:
		return nil
	}
}

// implicitDefault is what a column with no DEFAULT clause takes.
func (c *Column) implicitDefault() *literal {
	switch kind := c.Kind(); {
	case c.Nullable:
		return &literal{kind: nullLiteral}
	case c.Base == "enum":
		return &literal{textLiteral, c.Labels[0]}
	case kind == change.Text || kind == change.Bytes:
		return &literal{textLiteral, ""}
	case kind == change.Date || kind == change.Timestamp:
		return &literal{textLiteral, "0000-00-00"}
	case kind == change.Interval:
		return &literal{textLiteral, "00:00:00"}
	default:
		return &literal{numberLiteral, "0"}
	}
}

func (p *parser) stringConstant(c *Column, value *literal) (content string, certain bool) {
	content = value.text
	plain := !strings.ContainsFunc(content, func(r rune) bool { return r >= utf8.RuneSelf })
	switch {
	case value.kind != textLiteral && (value.kind != bytesLiteral || c.Encoded()):
		n, err := strconv.Atoi(content)
		return content, value.kind == numberLiteral && c.Base == "varchar" && err == nil && strconv.Itoa(n) == content
	case p.printed && strings.Contains(content, "?"):
		return "", false
	case c.Base == "binary":
		return content + strings.Repeat("\x00", max(c.Size-len(content), 0)), plain || value.kind == bytesLiteral
	case c.Kind() == change.Bytes:
		return content, (plain || value.kind == bytesLiteral) && !c.Spatial() && c.Base != "vector"
	case c.Labels != nil:
		return content, slices.Contains(c.Labels, content) && !c.Doubtful(content) || c.Base == "set" && content == ""
	case c.Base == "char":
		content = strings.TrimRight(content, " ")
	}
	fits := c.Size == 0 || utf8.RuneCountInString(content) <= c.Size
	return content, c.Encoded() && fits && utf8.ValidString(content) && (plain || p.printed || strings.HasPrefix(c.Charset, "utf"))
}

// scalarText is a number or time as the column stores it, or empty if the server would round or convert it.
func (p *parser) scalarText(c *Column, given string) string {
	switch c.Base {
	case "float", "double":
		f, err := strconv.ParseFloat(given, 8*c.Kind().Width())
		// The server prints a FLOAT with six digits, and may store -0 as 0.
		rounded := c.Size > 0 || p.printed && c.Base == "float"
		if err != nil || f != 0 && rounded || f == 0 && math.Signbit(f) {
			return ""
		}
		return given
	case "year":
		if len(given) != 4 {
			return ""
		}
		return given
	case "time":
		return withFraction(timePattern.FindStringSubmatch(given), c.Scale)
	case "date", "datetime", "timestamp":
		parts := momentPattern.FindStringSubmatch(given)
		// A TIMESTAMP is in the session's zone, which is known only for what the server printed.
		if parts == nil || c.Base == "timestamp" && !p.printed && parts[1] != "0000-00-00" {
			return ""
		}
		if c.Base == "date" {
			return parts[1]
		}
		if parts[2] == "" {
			parts[2] = "00:00:00"
		}
		return withFraction([]string{given, parts[1] + " " + parts[2], parts[3]}, c.Scale)
	case "uuid":
		return given
	default:
		return withFraction(decimalPattern.FindStringSubmatch(given), c.Scale)
	}
}

// withFraction joins a match's whole part and fraction, with exactly scale digits.
func withFraction(match []string, scale int) string {
	if match == nil {
		return ""
	}
	switch fraction := strings.TrimRight(match[2], "0"); {
	case len(fraction) > scale:
		return ""
	case scale == 0:
		return match[1]
	default:
		return match[1] + "." + fraction + strings.Repeat("0", scale-len(fraction))
	}
}
