package contexts

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/magiconair/properties"

	"tailrace/internal/fault"
	"tailrace/internal/spelling"
	"tailrace/internal/textfile"
)

func readFile(path string, source Source) ([]setting, error) {
	content, err := readText(path, source.Encoding)
	if source.Optional && errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var settings []setting
	if err == nil && (source.Delimiter != "" || isDelimited(path)) {
		settings, err = parseDelimited(content, source.Delimiter, path)
	} else if err == nil {
		settings, err = parseProperties(content, path)
	}
	if err == nil {
		err = checkSettings(settings)
	}
	if err != nil {
		return nil, fault.Usage("read the context file %s: %w", path, err)
	}
	return settings, nil
}

func isDelimited(path string) bool {
	extension := strings.ToLower(filepath.Ext(path))
	return extension == ".csv" || extension == ".tsv"
}

func readText(path, encoding string) ([]byte, error) {
	content, err := textfile.Read(path, encoding)
	if err == nil && (!utf8.Valid(content) || bytes.IndexByte(content, 0) >= 0) {
		err = spelling.ErrEncoding
	}
	return bytes.ReplaceAll(bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n")), err
}

// checkSettings never quotes a bad key, which may be a line with its password.
func checkSettings(settings []setting) error {
	first := map[string]setting{}
	for i, given := range settings {
		if !validName.MatchString(given.name) {
			return fmt.Errorf("the key of entry %d is not a name of letters, digits, _ . and -; remove a title, and if the key holds the value too, set delimiter", i+1)
		}
		if earlier, repeated := first[given.name]; repeated && earlier.text != given.text {
			return fmt.Errorf("%s has two different values", given.name)
		}
		first[given.name] = given
	}
	return nil
}

// An escaped backslash is matched so that it is passed over.
var surrogatePair = regexp.MustCompile(`\\\\|\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}`)

func parseProperties(content []byte, path string) ([]setting, error) {
	// The library decodes each half of a pair by itself, which loses the character.
	content = surrogatePair.ReplaceAllFunc(content, func(escape []byte) []byte {
		var high, low rune
		if _, err := fmt.Sscanf(string(escape), `\u%4x\u%4x`, &high, &low); err != nil {
			return escape
		}
		return utf8.AppendRune(nil, utf16.DecodeRune(high, low))
	})
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	loaded, err := loader.LoadBytes(append(content, '\n'))
	if err != nil {
		return nil, err
	}
	var settings []setting
	for _, key := range loaded.Keys() {
		text, _ := loaded.Get(key)
		settings = append(settings, setting{name: key, text: text, origin: path})
	}
	return settings, nil
}

// A key holds no delimiter, so the first character after the first key is the delimiter.
var (
	firstDelimiter = regexp.MustCompile(`(?m)^ *"?` + namePattern + ` *"? *([,;\t|=])`)
	excelHint      = regexp.MustCompile(`^sep=.\n`)
)

func parseDelimited(content []byte, delimiter, path string) ([]setting, error) {
	content = excelHint.ReplaceAll(content, []byte("\n"))
	if found := firstDelimiter.FindSubmatch(content); delimiter == "" && found != nil {
		delimiter = string(found[1])
	}
	reader := csv.NewReader(bytes.NewReader(content))
	reader.Comment, reader.FieldsPerRecord = '#', -1
	if utf8.RuneCountInString(delimiter) > 1 {
		return nil, errors.New("the delimiter must be one character")
	} else if delimiter != "" {
		reader.Comma, _ = utf8.DecodeRuneInString(delimiter)
	}
	// As in a properties file, spaces before a value do not count.
	reader.TrimLeadingSpace = !unicode.IsSpace(reader.Comma)
	filled := func(field string) bool { return strings.TrimSpace(field) != "" }
	var settings []setting
	key, value, width := 0, 1, 2
	for {
		fields, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return settings, nil
		} else if err != nil {
			return nil, err
		}
		line, _ := reader.FieldPos(0)
		keyTitle, valueTitle := titled(fields, "key", "name"), titled(fields, "value")
		switch isHeader := keyTitle >= 0 && valueTitle >= 0; {
		case !slices.ContainsFunc(fields, filled):
		case isHeader && len(settings) > 0:
			return nil, fmt.Errorf("line %d is a header, but not the first line: remove it, or what is above it", line)
		case isHeader && titled(fields, "env", "environment") >= 0:
			return nil, errors.New("it has an env column: keep a file for each environment, or use a table")
		case isHeader:
			key, value, width = keyTitle, valueTitle, len(fields)
		case len(fields) <= max(key, value) || slices.ContainsFunc(fields[min(width, len(fields)):], filled):
			return nil, fmt.Errorf("line %d is not one key and one value; a value that holds %q needs double quotes", line, reader.Comma)
		default:
			settings = append(settings, setting{name: strings.TrimSpace(fields[key]), text: fields[value], origin: fmt.Sprintf("%s:%d", path, line)})
		}
	}
}

func titled(fields []string, titles ...string) int {
	return slices.IndexFunc(fields, func(field string) bool { return slices.Contains(titles, strings.ToLower(strings.TrimSpace(field))) })
}
