// Package contexts gives a job or the daemon's config its variables.
//
// In rising precedence a value comes from its default, a file, a database,
// the environment or the command line.
package contexts

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"tailrace/change"
	"tailrace/internal/fault"
	"tailrace/internal/spelling"
)

// Spec is the `context` section of a job or config.
type Spec struct {
	Groups    []string   `yaml:"groups" doc:"YAML files that declare further variables, and may name further groups."`
	Variables []Variable `yaml:"variables" doc:"The variables. They replace those of the same name in groups."`
	Load      []Source   `yaml:"load" doc:"Files and databases that hold values. Databases win over files, and later entries over earlier ones."`
	Relaxed   bool       `yaml:"relaxed" doc:"Accept values for undeclared variables, and leave missing ones empty."`
}

// Variable declares a variable.
type Variable struct {
	Name        string  `yaml:"name" required:"true"`
	Type        string  `yaml:"type" doc:"text (the default), int, float, decimal, bool, date, timestamp and so on."`
	Default     *string `yaml:"default" doc:"Without a default the variable must be given a value."`
	Secret      bool    `yaml:"secret" doc:"Mask the value in dumps."`
	Description string  `yaml:"description"`
}

// Source is a file or database that holds values. Its fields may use the variables known so far.
type Source struct {
	File      string `yaml:"file" doc:"A properties file, or one of delimited keys and values."`
	Delimiter string `yaml:"delimiter" doc:"What stands between key and value. Without it, files named .csv and .tsv are delimited and others are properties."`
	Encoding  string `yaml:"encoding" doc:"The file's encoding, by default UTF-8."`
	Optional  bool   `yaml:"optional" doc:"The file need not exist."`
	URL       string `yaml:"url" doc:"The database."`
	Password  string `yaml:"password"`
	Table     string `yaml:"table" doc:"A table with the columns key, value and env. The default is context_variables."`
	Env       string `yaml:"env" doc:"Take the table's rows of this environment."`
	Query     string `yaml:"query" doc:"In place of a table, a query that returns keys and values."`
}

func (s Source) check() error {
	switch {
	case (s.File == "") == (s.URL == ""):
		return errors.New("give either file or url")
	case s.File != "" && s.Password+s.Table+s.Env+s.Query != "":
		return errors.New("password, table, env and query go with url")
	case s.URL != "" && (s.Delimiter+s.Encoding != "" || s.Optional):
		return errors.New("delimiter, encoding and optional go with file")
	case s.Query != "" && s.Table+s.Env != "":
		return errors.New("give either query, or table and env")
	case strings.Contains(s.Query, "${"):
		return errors.New("variables are never pasted into a query: use table and env")
	}
	return nil
}

type group struct {
	Groups    []string   `yaml:"groups"`
	Variables []Variable `yaml:"variables"`
}

type declaration struct {
	Variable
	cellType change.Type
}

const namePattern = `[\pL_][\pL\pN_.-]*`

var validName = regexp.MustCompile(`^` + namePattern + `$`)

// declare adds a group's variables to those declared. Within lists the files that led to it.
func (g group) declare(declared map[string]declaration, dir string, within []string) error {
	var problems []error
	for _, name := range g.Groups {
		if err := declareFile(declared, resolve(dir, name), within); err != nil {
			problems = append(problems, fmt.Errorf("the group %s: %w", name, err))
		}
	}
	for i, variable := range g.Variables {
		cellType, err := spelling.ParseType(variable.Type)
		if !validName.MatchString(variable.Name) {
			err = errors.New("a name has letters, digits, _ . and -, and starts with a letter or _")
		} else if slices.ContainsFunc(g.Variables[:i], func(v Variable) bool { return v.Name == variable.Name }) {
			err = errors.New("it is declared twice")
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("the variable %q: %w", variable.Name, err))
		}
		declared[variable.Name] = declaration{variable, cellType}
	}
	return errors.Join(problems...)
}

func declareFile(declared map[string]declaration, path string, within []string) error {
	if slices.Contains(within, path) {
		return errors.New("it includes itself")
	}
	var included group
	if err := decodeFile(path, &included); err != nil {
		return err
	}
	return included.declare(declared, filepath.Dir(path), append(within, path))
}

func resolve(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// ReadSpec returns the context section of a job or config, whatever else the file holds.
func ReadSpec(path string) (Spec, error) {
	var file struct {
		Context Spec                 `yaml:"context"`
		Rest    map[string]yaml.Node `yaml:",inline"`
	}
	if err := decodeFile(path, &file); err != nil {
		return Spec{}, fault.Usage("read the context of %s: %w", path, err)
	}
	return file.Context, nil
}

func decodeFile(path string, into any) error {
	content, err := readText(path, "")
	if err != nil {
		return err
	}
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	decoder.KnownFields(true)
	if err := decoder.Decode(into); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}
