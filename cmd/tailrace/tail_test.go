package main

import (
	"bufio"
	"strings"
	"testing"
)

func TestOutputThatIsCutOffEndsWithAWholeLine(t *testing.T) {
	var written strings.Builder
	out, all := bufio.NewWriterSize(&written, 16), ""
	for _, length := range []int{5, 5, 5, 40, 15, 1, 20} {
		line := strings.Repeat("x", length) + "\n"
		if err := writeLine(out, []byte(line)); err != nil {
			t.Fatal(err)
		} else if got := written.String(); got != "" && !strings.HasSuffix(got, "\n") {
			t.Fatalf("the output ends within a line: %q", got)
		}
		all += line
	}
	if err := out.Flush(); err != nil || written.String() != all {
		t.Fatalf("got %q and %v, want %q", written.String(), err, all)
	}
}
