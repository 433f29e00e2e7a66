// Package textfile converts between UTF-8 and the encodings of users' files.
package textfile

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Encoding finds an encoding by name. UTF-8, the default, is [encoding.Nop]:
// it passes bad bytes on, so that the reader can say where they are.
func Encoding(name string) (encoding.Encoding, error) {
	if name == "" || strings.EqualFold(strings.ReplaceAll(name, "-", ""), "utf8") {
		return encoding.Nop, nil
	}
	found, err := ianaindex.IANA.Encoding(name)
	if found == nil || err != nil {
		if found, err = htmlindex.Get(name); err != nil {
			return nil, fmt.Errorf("the encoding %q is unknown; examples are utf-8, utf-16le and windows-1252", name)
		}
	}
	return found, nil
}

// Decode reads text in the named encoding, or in the one that its byte order mark names.
func Decode(input io.Reader, name string) (io.Reader, error) {
	found, err := Encoding(name)
	if err != nil {
		return nil, err
	}
	return transform.NewReader(input, unicode.BOMOverride(found.NewDecoder())), nil
}

// Read is [Decode] for the whole of a file.
func Read(path, name string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := Decode(file, name)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(text)
}
