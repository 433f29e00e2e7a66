// Package address reads the options of a URL.
package address

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"

	"tailrace/internal/fault"
)

// Address is a URL whose options are taken one by one. [Address.Err] reports those that are wrong or left over.
type Address struct {
	*url.URL
	options  url.Values
	known    []string
	problems []error
}

// Read resolves the URL, and with it the password.
func Read(resolve func() (string, error)) (*Address, error) {
	text, err := resolve()
	if err != nil {
		return nil, err
	}
	parsed := new(url.URL)
	if scheme, rest, _ := strings.Cut(text, ":"); !strings.HasPrefix(rest, "//") {
		// A path on disk is not percent-encoded.
		parsed.Path, parsed.RawQuery, _ = strings.Cut(rest, "?")
		parsed.Scheme = scheme
	} else if parsed, err = url.Parse(text); err != nil {
		return nil, fault.Usage("the URL is malformed")
	}
	options, err := url.ParseQuery(parsed.RawQuery)
	if err != nil {
		return nil, fault.Usage("the URL's options are malformed: write NAME=VALUE&NAME=VALUE")
	}
	return &Address{URL: parsed, options: options}, nil
}

// Text returns an option, or "".
func (a *Address) Text(name string) string {
	a.known = append(a.known, name)
	return a.options.Get(name)
}

// Choice returns one of the choices, by default the first.
func (a *Address) Choice(name string, choices ...string) string {
	text := strings.ToLower(a.Text(name))
	if text != "" && !slices.Contains(choices, text) {
		a.problems = append(a.problems, fault.Usage("the option %s must be %s", name, strings.Join(choices, " or ")))
	}
	return choices[max(slices.Index(choices, text), 0)]
}

// Positive returns an option that parse reads.
func Positive[Number ~int | ~int64 | ~uint64](a *Address, name string, parse func(string) (Number, error), byDefault Number, example string) Number {
	text := a.Text(name)
	if text == "" {
		return byDefault
	}
	number, err := parse(text)
	if err != nil || number <= 0 {
		a.problems = append(a.problems, fault.Usage("the option %s must be above 0, such as %s", name, example))
	}
	return number
}

// TLS returns nil unless tls=true, or one of tls_ca, tls_cert and tls_key names a PEM file.
func (a *Address) TLS() *tls.Config {
	wanted, authority, certificate, key := a.Choice("tls", "false", "true"), a.Text("tls_ca"), a.Text("tls_cert"), a.Text("tls_key")
	if wanted == "false" && authority+certificate+key == "" {
		return nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if authority != "" {
		config.RootCAs = x509.NewCertPool()
		if content, err := os.ReadFile(authority); err != nil || !config.RootCAs.AppendCertsFromPEM(content) {
			a.problems = append(a.problems, fault.Setting("tls_ca: %s cannot be read, or holds no PEM certificate", authority))
		}
	}
	if certificate+key != "" {
		pair, err := tls.LoadX509KeyPair(certificate, key)
		if config.Certificates = []tls.Certificate{pair}; err != nil {
			a.problems = append(a.problems, fault.Setting("tls_cert and tls_key: %w", err))
		}
	}
	return config
}

// Err is called after all options have been taken.
func (a *Address) Err() error {
	problems := a.problems
	for _, name := range slices.Sorted(maps.Keys(a.options)) {
		if !slices.Contains(a.known, name) {
			problems = append(problems, fault.Usage("the URL's option %q is unknown; there are %s", name, strings.Join(a.known, ", ")))
		}
	}
	return errors.Join(problems...)
}
