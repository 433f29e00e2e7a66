package jobs_test

import (
	"strings"
	"testing"
)

func TestCheckKnowsTheTypesOfAChildsVariables(t *testing.T) {
	t.Parallel()
	const parent = "\ncontext: {variables: [{name: flag, type: bool, default: true}]}\nsteps:\n" +
		"- {name: a, set: {computed: true}}\n- {name: b, job: {file: child.yaml, context: {given: 'true'}}}"
	p := newProject(t, "sqlite")
	for child, faulty := range map[string]bool{
		"steps: [{name: c, if: flag, warn: w}]":                                                                  true,
		"steps: [{name: c, if: given, warn: w}]":                                                                 true,
		"steps: [{name: c, if: computed, warn: w}]":                                                              false,
		"steps: [{name: c, if: bool(flag) and bool(given), warn: w}]":                                            false,
		"context: {variables: [{name: flag}, {name: given}]}\nsteps: [{name: c, if: flag, warn: w}]":             true,
		"context: {variables: [{name: flag, type: bool}, {name: given}]}\nsteps: [{name: c, if: flag, warn: w}]": false,
		"steps: [{name: c, read: {command: [echo, '{\"flag\": true}']}, write: {cache: kept, when: flag}}]":      false,
	} {
		p.file("child.yaml", child)
		if !faulty {
			p.run(parent)
		} else if err := p.Check(t.Context(), p.job(parent)); err == nil || !strings.Contains(err.Error(), "a condition is needed") {
			t.Errorf("%s: got %v", child, err)
		}
	}
}
