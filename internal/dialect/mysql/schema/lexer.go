package schema

import (
	"regexp"
	"strings"
)

type tokenKind int

const (
	end tokenKind = iota
	word
	quotedName
	text
	number
	symbol
)

type token struct {
	kind tokenKind
	text string
}

// The bits of sql_mode that change what a statement means.
const (
	modeRealAsFloat        = 1 << 0
	modeANSIQuotes         = 1 << 2
	modeOracle             = 1 << 9
	modeMaxDB              = 1 << 12
	modeNoBackslashEscapes = 1 << 20
	modeStrict             = 1<<21 | 1<<22
	modePadsChar           = 1 << 31
	modeEmptyStringIsNull  = 1 << 32 // on MariaDB
)

var (
	numberPattern = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?`)
	// A server turns the versioned comments that it did not run into plain ones before it logs them.
	runComment = regexp.MustCompile(`^/\*M?!(\d{5,6})?`)
	escapes    = map[byte]string{'0': "\x00", 'b': "\b", 'n': "\n", 'r': "\r", 't': "\t", 'Z': "\x1a", '%': `\%`, '_': `\_`}
)

func isWordByte(b byte) bool {
	return b >= 0x80 || b == '_' || b == '$' || b-'0' <= 9 || b|0x20-'a' < 26
}

// lex splits a statement into tokens, and drops its comments.
func lex(sql string, session Session) []token {
	var tokens []token
	inRunComment := false
	for at := 0; at < len(sql); {
		rest, size := sql[at:], 1
		switch first := rest[0]; {
		case first <= ' ':
		case first == '#' || strings.HasPrefix(rest, "--") && (len(rest) == 2 || rest[2] <= ' '):
			size = lengthThrough(rest, 0, "\n")
		case strings.HasPrefix(rest, "/*!") || session.MariaDB && strings.HasPrefix(rest, "/*M!"):
			size, inRunComment = len(runComment.FindString(rest)), true
		case strings.HasPrefix(rest, "/*"):
			size = lengthThrough(rest, 2, "*/")
		case inRunComment && strings.HasPrefix(rest, "*/"):
			size, inRunComment = 2, false
		default:
			var next token
			next, size = lexToken(rest, session.SQLMode, at > 0 && (isWordByte(sql[at-1]) || sql[at-1] == '`'))
			tokens = append(tokens, next)
		}
		at += size
	}
	return tokens
}

func lengthThrough(rest string, from int, closing string) int {
	if at := strings.Index(rest[from:], closing); at >= 0 {
		return from + at + len(closing)
	}
	return len(rest)
}

func lexToken(rest string, mode uint64, afterName bool) (next token, size int) {
	first := rest[0]
	switch {
	case first == '`' || first == '"' && mode&modeANSIQuotes != 0:
		return lexQuoted(rest, quotedName, false)
	case first == '\'' || first == '"':
		return lexQuoted(rest, text, mode&modeNoBackslashEscapes == 0)
	case first-'0' <= 9 || first == '.' && !afterName:
		if size = len(numberPattern.FindString(rest)); size > 0 && (size == len(rest) || !isWordByte(rest[size])) {
			return token{number, rest[:size]}, size
		}
	}
	for size = 0; size < len(rest) && isWordByte(rest[size]); {
		size++
	}
	if size == 0 {
		return token{symbol, rest[:1]}, 1
	}
	return token{word, rest[:size]}, size
}

func lexQuoted(rest string, kind tokenKind, backslashes bool) (next token, size int) {
	var content strings.Builder
	for size = 1; size < len(rest); size++ {
		b, more := rest[size], size+1 < len(rest)
		switch {
		case b == rest[0] && more && rest[size+1] == b:
			size++
		case b == rest[0]:
			return token{kind, content.String()}, size + 1
		case b == '\\' && backslashes && more:
			size++
			b = rest[size]
			if meaning, special := escapes[b]; special {
				content.WriteString(meaning)
				continue
			}
		}
		content.WriteByte(b)
	}
	return token{kind, content.String()}, size
}
