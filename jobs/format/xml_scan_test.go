package format

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
)

func scanned(document string, firstRead int) (tokens string, _ error) {
	s := &xmlScanner{input: strings.NewReader(document[firstRead:]), buffer: []byte(document[:firstRead])}
	for {
		switch token, err := s.next(); {
		case errors.Is(err, io.EOF):
			return tokens, nil
		case err != nil:
			return "", err
		case token == startToken:
			tokens += fmt.Sprintf("<%s>", s.name)
			for _, a := range s.attributes {
				tokens += fmt.Sprintf("%s=%q", a.name, a.value)
			}
		case token == endToken:
			tokens += fmt.Sprintf("</%s>", s.name)
		case token == textToken:
			tokens += fmt.Sprintf("%q", s.text)
		}
	}
}

func scannedByTheLibrary(document string) (tokens string, _ error) {
	spelt := func(name xml.Name) string { return strings.TrimPrefix(name.Space+":"+name.Local, ":") }
	for decoder := xml.NewDecoder(strings.NewReader(document)); ; {
		token, err := decoder.RawToken()
		if errors.Is(err, io.EOF) {
			return tokens, nil
		} else if err != nil {
			return "", err
		}
		switch token := token.(type) {
		case xml.StartElement:
			tokens += "<" + spelt(token.Name) + ">"
			for _, a := range token.Attr {
				tokens += fmt.Sprintf("%s=%q", spelt(a.Name), a.Value)
			}
		case xml.EndElement:
			tokens += "</" + spelt(token.Name) + ">"
		case xml.CharData:
			tokens += fmt.Sprintf("%q", token)
		}
	}
}

func TestXMLScannerAgreesWithTheLibrary(t *testing.T) {
	const whole = `<?xml version="1.0"?><!DOCTYPE a [<!ELEMENT a (b)> <!-- > -->]>` + "\r\n" +
		`<p:a k = "1 &lt; 2 >" l='"&#x1F600;'` + "\n" + `>é &amp;&#13;` + "\r\r\n" + `]] ><b/><!-- <c> --><?do it?><cd ef="" /><![CDATA[<&]]]></p:a > `
	agree := func(document string, firstRead int) {
		want, wantErr := scannedByTheLibrary(document)
		if got, err := scanned(document, firstRead); got != want || (err == nil) != (wantErr == nil) {
			t.Errorf("%q, cut at %d:\ngot  %s (%v)\nwant %s (%v)", document, firstRead, got, err, want, wantErr)
		}
	}
	for at := range len(whole) {
		agree(whole, at)
		agree(whole[:at], 0)
		agree(whole[:at]+whole[at+1:], 0)
		for _, extra := range []string{"<", ">", "&", "/", `"`, "=", " ", "1", "\x00", "\xff", "]]>", "&#0;"} {
			agree(whole[:at]+extra+whole[at:], 0)
		}
	}
}
