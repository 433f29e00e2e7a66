package config

import (
	_ "embed"
	"strconv"
	"strings"
	"text/template"
)

//go:embed starter.yaml.tmpl
var starterTemplate string

// Starter returns a commented file for a config that [ForPair] made, and the
// environment variables that stand in it for the passwords.
func (c *Config) Starter() (text string, variables []string, err error) {
	parsed, err := template.New("starter").Funcs(template.FuncMap{
		// YAML reads Go's escapes in double quotes.
		"quote": func(text string) string { return strconv.Quote(strings.ReplaceAll(text, "${", "$${")) },
		"password": func(endpoint Endpoint, variable string) string {
			if endpoint.URLPassword() == "" {
				return "# password: ${" + variable + "}"
			}
			variables = append(variables, variable)
			return "password: ${" + variable + "}"
		},
	}).Parse(starterTemplate)
	if err != nil {
		return "", nil, err
	}
	var out strings.Builder
	err = parsed.Execute(&out, c)
	return out.String(), variables, err
}
