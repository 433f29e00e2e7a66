package contexts

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"tailrace/change"
	"tailrace/config/secret"
	"tailrace/internal/fault"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// directory holds files given as name, content, name, content.
func directory(t *testing.T, files ...string) string {
	dir := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		if err := os.WriteFile(filepath.Join(dir, files[i]), []byte(files[i+1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func specOf(t *testing.T, text string) (spec Spec) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &spec); err != nil {
		t.Fatal(err)
	}
	return spec
}

func expectDump(t *testing.T, c *Context, want string) {
	t.Helper()
	var dump strings.Builder
	if err := c.Dump(&dump); err != nil || strings.ReplaceAll(strings.TrimSpace(dump.String()), "\n", " ") != want {
		t.Errorf("got %q, %v; want %q", dump.String(), err, want)
	}
}

func TestGroupsTypesAndFilesNamedByVariables(t *testing.T) {
	dir := directory(t, "base.yaml", "variables: [{name: stage, default: dev}, {name: n, type: int, default: 1}]",
		"shop.yaml", "{groups: [base.yaml], variables: [{name: on, type: bool, default: no}, {name: zip, default: 01234}]}",
		"prod.properties", "on = YES\nday: 2024-02-29")
	c := must(Loader{Overrides: []string{"stage=prod"}}.Load(t.Context(), specOf(t, `
groups: [shop.yaml]
variables: [{name: n, type: int, default: " +7"}, {name: day, type: date}, {name: since, type: timestamp, default: ""}]
load: [{file: "${stage}.properties"}, {file: local.properties, optional: true}]`), dir))
	expectDump(t, c, "day=2024-02-29 n=7 on=true since= stage=prod zip=01234")
	n, _, _ := c.Lookup("n")
	since, _, _ := c.Lookup("since")
	if change.Int(n.Cell().Value()) != 7 || !since.Cell().IsNull() {
		t.Error(n.Cell(), since.Cell())
	}
}

func TestFaults(t *testing.T) {
	dir := directory(t, "extra.properties", "a=1\nb=2", "loop.yaml", "groups: [loop.yaml]", "twice.csv", "a,1\na,2",
		"wide.csv", "a,1,2", "latin.properties", "a=\xe9", "masked.properties", "a=********", "wrong.txt", "a;hunter2", "typo.yaml", "variable: []",
		"titled.csv", "Values,\nkey,value", "envs.csv", "key,value,env")
	for spec, want := range map[string]string{
		`variables: [{name: a}, {name: b}]`:                          "variable b has no value",
		`{variables: [{name: a}], load: [{file: extra.properties}]}`: "variable b, from " + dir + "/extra.properties, is not declared",
		`variables: [{name: a, type: int, default: hunter2}]`:        "variable a, from its default: the value is not a number",
		`variables: [{name: a, type: date, default: 2023-02-29}]`:    "no such day",
		`variables: [{name: a, type: money}]`:                        "is not a type",
		`variables: [{name: a}, {name: a}]`:                          "declared twice",
		`variables: [{name: a, default: "ENC(hunter2)"}]`:            "no key",
		`groups: [loop.yaml]`:                                        "includes itself",
		`groups: [typo.yaml]`:                                        "field variable not found",
		`load: [{file: titled.csv}]`:                                 "line 2 is a header",
		`load: [{file: envs.csv}]`:                                   "has an env column",
		`load: [{file: none}]`:                                       "no such file",
		`load: [{file: twice.csv}]`:                                  "a has two different values",
		`load: [{file: wide.csv}]`:                                   "line 1 is not one key and one value",
		`load: [{file: latin.properties}]`:                           "set encoding",
		`load: [{file: masked.properties}]`:                          "is the mask",
		`load: [{file: wrong.txt}]`:                                  "set delimiter",
		`load: [{url: "sqlite:a", query: "select ${a}"}]`:            "never pasted",
	} {
		_, err := Loader{}.Load(t.Context(), specOf(t, spec), dir)
		if !fault.IsUsage(err) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", spec, err)
		}
	}
	relaxed := specOf(t, `{relaxed: true, variables: [{name: a}, {name: c, type: int}], load: [{file: extra.properties}]}`)
	expectDump(t, must(Loader{}.Load(t.Context(), relaxed, dir)), "a=1 b=2 c=")
}

func TestFileForms(t *testing.T) {
	for name, content := range map[string]string{
		"java.properties":    "# note\n! note\na : x,y\nb \\u00e9\\\n   \\uD83D\\uDE00\n",
		"windows.properties": "\ufeffa=x,y\r\nb=é\\\r\n 😀",
		"excel.csv":          "sep=;\r\nKey;Value;\r\n;;\r\na;x,y;\r\n\"b\";\"é😀\";\r\n",
		"comma.csv":          "a,\"x,y\"\rb,é😀\r",
		"turned.csv":         "value, note, key\n\"x,y\", first, a\n é😀, , b",
		"tabs.tsv":           "a\tx,y\nb\té😀\n",
	} {
		expectDump(t, must(Loader{}.Load(t.Context(), Spec{Load: []Source{{File: name}}}, directory(t, name, content))), "a=x,y b=é😀")
	}
}

func TestChildInheritsCurrentValues(t *testing.T) {
	dir := directory(t, "child.properties", "a=file\nown=file")
	parent := must(Loader{}.Load(t.Context(), specOf(t, `variables: [{name: a, default: 1}, {name: b, default: 2}, {name: pwd, default: hunter2}]`), dir))
	if err := parent.Set("a", "ENC(row)"); err != nil || parent.Set("typo", "") == nil {
		t.Fatal(err)
	}
	t.Setenv("TAILRACE_CONTEXT_FILE", "not read again")
	spec := specOf(t, `{variables: [{name: a}, {name: b, type: int}, {name: own}, {name: login}], load: [{file: child.properties}]}`)
	child := must(parent.Child(t.Context(), spec, dir, map[string]string{"b": "03", "login": "me/hunter2"}))
	expectDump(t, child, "a=ENC(row) b=3 login=******** own=file pwd=********")
	expectDump(t, parent, "a=ENC(row) b=2 pwd=********")
	if _, err := parent.Child(t.Context(), spec, dir, map[string]string{"typo": "1"}); !fault.IsUsage(err) {
		t.Error(err)
	}
}

func TestDumpsMaskAndLoadBack(t *testing.T) {
	t.Setenv("TAILRACE_CONTEXT_KEY", "key")
	sealed := must(secret.Encrypt("hunter2", "key"))
	open := must(Loader{Overrides: []string{"a=" + sealed, "dbPassword=x", "url=mysql://me:x@host/db", "passes=3"}}.Load(t.Context(), Spec{}, ""))
	expectDump(t, open, "a=******** dbPassword=******** passes=3 url=********")

	const awkward = " =\\t\n\"#, ${b} é "
	c := must(Loader{Overrides: []string{"a=" + sealed, "b=" + awkward}}.Load(t.Context(), Spec{}, ""))
	for _, name := range []string{"x.properties", "x.csv", "x.tsv"} {
		path := filepath.Join(t.TempDir(), name)
		if err := c.DumpFile(path); err != nil || strings.Contains(string(must(os.ReadFile(path))), "hunter2") {
			t.Fatal(name, err)
		}
		back := must(Loader{}.Load(t.Context(), Spec{Load: []Source{{File: path}}}, ""))
		if got := must(back.Expand("${a}|${b}|$${a}")); got != "hunter2|"+awkward+"|${a}" {
			t.Errorf("%s: %q", name, got)
		}
	}
}

func TestJDBCParameters(t *testing.T) {
	for written, want := range map[string]string{
		"mysql noDatetimeStringSync=true&useSSL=false":                   "ssl-mode=DISABLED",
		"mysql useSSL=true&verifyServerCertificate=true&requireSSL=true": "ssl-mode=VERIFY_CA",
		"postgres ?ssl=true&currentSchema=etl":                           "search_path=etl&sslmode=verify-full",
		"sqlserver instance=ETL;ssl=authenticate;selectMethod=cursor":    "encrypt=true&instance=ETL",
		"postgres ssl=true&sslmode=require":                              "sslmode=require",
	} {
		scheme, parameters, _ := strings.Cut(written, " ")
		if got := fromJDBC(scheme, parameters).Encode(); got != want {
			t.Errorf("%s: %s", written, got)
		}
	}
}
