package tdstest

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"testing"
)

//go:embed grammar.js
var grammarScript string

// grammar is one node process, which ends when the test binary closes its input.
type grammar struct {
	mutex    sync.Mutex
	ask      *json.Encoder
	answer   *json.Decoder
	verdicts map[string]string
}

var startGrammar = sync.OnceValues(func() (*grammar, error) {
	node := exec.Command("node", "-e", grammarScript)
	node.Dir = filepath.Join(cmp.Or(os.Getenv("TAILRACE_TEST_SERVERS"), "/opt/tailrace-test"), "tsql")
	input, inputErr := node.StdinPipe()
	output, outputErr := node.StdoutPipe()
	if err := errors.Join(inputErr, outputErr, node.Start()); err != nil {
		return nil, err
	}
	return &grammar{ask: json.NewEncoder(input), answer: json.NewDecoder(output), verdicts: map[string]string{}}, nil
})

// operand matches strings, quoted names and numbers, which do not change a statement's shape.
var operand = regexp.MustCompile(`'(?:[^']|'')*'|\[(?:[^\]]|\]\])+\]|"(?:[^"]|"")+"|\b0x[0-9A-Fa-f]*|\b\d+\b`)

// shape also keeps escapes in names from the grammar, which does not know them.
func shape(statement string) string {
	return operand.ReplaceAllStringFunc(statement, func(text string) string {
		switch text[0] {
		case '\'':
			return "'s'"
		case '[', '"':
			return "[n]"
		}
		if len(text) > 1 && text[1] == 'x' {
			return "0x01"
		}
		return "1"
	})
}

// SyntaxError parses a batch with a T-SQL grammar that is not Microsoft's. It
// knows nothing of names, types or functions, and does not look into strings.
func SyntaxError(statement string) error {
	const remedy = "run the T-SQL grammar, which `scripts/install-tools` installs: %w"
	g, err := startGrammar()
	if err != nil {
		return fmt.Errorf(remedy, err)
	}
	g.mutex.Lock()
	defer g.mutex.Unlock()
	statement = shape(statement)
	verdict, known := g.verdicts[statement]
	if !known {
		if err := errors.Join(g.ask.Encode(statement), g.answer.Decode(&verdict)); err != nil {
			return fmt.Errorf(remedy, err)
		}
		g.verdicts[statement] = verdict
	}
	if verdict != "" {
		return fmt.Errorf("syntax error at %s in %s", verdict, statement)
	}
	return nil
}

// CheckSyntax fails the test for each statement so far that has a [SyntaxError].
func (s *Server) CheckSyntax(t testing.TB) {
	t.Helper()
	for _, statement := range s.Statements() {
		if err := SyntaxError(statement); err != nil {
			t.Errorf("%v\nsent as: %s", err, statement)
		}
	}
}
