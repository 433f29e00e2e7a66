package binlog

// Charsets turns text into UTF-8 just as the server does for a load. Its tables
// differ from everyone else's, so it is asked, once for each character that turns up.
type Charsets struct {
	// Convert returns a character of the named set in UTF-8.
	Convert func(charset string, character []byte) (string, error)
	named   map[string]*Charset
}

// Charset is one character set. The nil one leaves bytes as they are.
type Charset struct {
	name    string
	convert func(charset string, character []byte) (string, error)
	// single holds the characters of one byte, and longer the others.
	single [256]string
	longer map[string]string
}

// Named returns a character set.
func (c *Charsets) Named(name string) *Charset {
	switch name {
	case "", "binary", "utf8", "utf8mb3", "utf8mb4":
		return nil
	}
	if c.named == nil {
		c.named = map[string]*Charset{}
	}
	if c.named[name] == nil {
		c.named[name] = &Charset{name: name, convert: c.Convert, longer: map[string]string{}}
	}
	return c.named[name]
}

// Append appends text in UTF-8.
func (c *Charset) Append(dst, text []byte) ([]byte, error) {
	if c == nil {
		return append(dst, text...), nil
	}
	for len(text) > 0 {
		converted, size := c.single[text[0]], 1
		if converted == "" {
			size = min(c.width(text), len(text))
			var err error
			if converted, err = c.lookUp(text[:size], size == c.width(text)); err != nil {
				return nil, err
			}
		}
		dst, text = append(dst, converted...), text[size:]
	}
	return dst, nil
}

func (c *Charset) lookUp(character []byte, whole bool) (string, error) {
	if converted, known := c.longer[string(character)]; known {
		return converted, nil
	}
	if !whole {
		return "", errMalformed
	}
	converted, err := c.convert(c.name, character)
	switch {
	case err != nil:
		return "", err
	case len(character) == 1:
		c.single[character[0]] = converted
	default:
		c.longer[string(character)] = converted
	}
	return converted, nil
}

// width is the size of the first character.
func (c *Charset) width(text []byte) int {
	const highSurrogate = 0xd8 >> 2
	first, second := text[0], text[min(1, len(text)-1)]
	switch c.name {
	case "utf32":
		return 4
	case "ucs2", "utf16", "utf16le":
		if c.name == "utf16" && first>>2 == highSurrogate || c.name == "utf16le" && second>>2 == highSurrogate {
			return 4
		}
		return 2
	case "sjis", "cp932":
		if first > 0x80 && (first < 0xa0 || first >= 0xe0) {
			return 2
		}
	case "ujis", "eucjpms", "gb18030", "big5", "euckr", "gb2312", "gbk":
		return c.extendedWidth(first, second)
	}
	return 1
}

func (c *Charset) extendedWidth(first, second byte) int {
	switch {
	case first <= 0x80:
		return 1
	case first == 0x8f && (c.name == "ujis" || c.name == "eucjpms"):
		return 3
	case c.name == "gb18030" && second <= '9':
		return 4
	default:
		return 2
	}
}
