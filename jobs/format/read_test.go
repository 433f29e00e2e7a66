package format

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"tailrace/change"
)

func TestCSV(t *testing.T) {
	const typed = "columns: [{name: id, type: int}, {name: price, type: decimal}]"
	checkReadings(t, "a.csv", []reading{
		{"", "id,zip,note\n1,01234,\"\"\n2,,\"a\r\n\"\"b\"\"\"", "1|01234| / 2|∅|a\r\n\"b\""},
		{"", "\ufeff\r\na;b;\r\n\r\n1,5;5\" nail;\r\n;;\r\n\x1a", `1,5|5" nail`},
		{"", "a, b, c\n1, , x\n2,  y, \" z\"", "1|∅|x / 2| y| z"},
		{"", "a,b\n1, x", "1| x"},
		{"", "a\tb\r1\t \"x\" \r", "1|x"},
		{"", "\xff\xfea\x00\n\x00\xe9\x00", "é"},
		{"", "sep=;\na,b;c\n1;2", "1|2"},
		{"", "a\n'=1\n\"\"\n\n", "'=1 / "},
		{"keep_empty_rows: true", "a,b\n,\n\n", "∅|∅"},
		{"skip: 1, encoding: latin1", "Report, 2024\na|b\n\xe9|2", "é|2"},
		{`null_text: "NULL"`, "a,b\nNULL,\"NULL\"\n,NULL", "∅|NULL / |∅"},
		{"quote: none", "a,b\n\"x,y", `"x|y`},
		{typed, ",Price ,ID\n0, 1.50 ,7", "7|1.50"},
		{typed + ", header: false", "7,1.5", "7|1.5"},
		{typed + `, decimal_mark: ",", thousands: "."`, "id;price\n1.000;1.234,5", "1000|1234.5"},
		{typed, "id;price\n1;1.234", "!line 2, column price: the point may mark"},
		{typed, "id,price,c\n1,2,\"\n\"\nx,2,", "!a.csv, line 4, column id: the value is not a number"},
		{typed, "id,cost\n1,2", `!"price" is not among`},
		{"", "a,b\n1,2,3", "!line 2: the record has 3 fields, not 2"},
		{"", "a,b\n1", "!line 2: the record has 1 fields"},
		{"", "a,b\n1,2\na,b\n", "!line 3: the header is repeated"},
		{"", "a,b\n1,\"2\n3,4\n", "!line 2: a quote is never closed"},
		{"", "a,b\n1,\"2\"3", "!after its closing quote"},
		{"", "a,b\n1,\xe9", "!line 2, column b: the text is not UTF-8"},
		{"", "Report\na;b\n1;2", "!skip if a title"},
		{"", "Report,,\na,b,c\n1,2,3", "!skip if a title"},
		{"", "1,x\n2,y", "!header: false"},
		{"", "a,a\n1,2", "!twice"},
		{"", "a;b,c\n", "!set delimiter"},
		{"", "a\x00,\x00", "!UTF-16"},
		{"", "", "!empty"},
		{"format: excel, loop: /a", "", "!set format"},
	})
}

func TestPositional(t *testing.T) {
	const layout = "format: positional, columns: [{name: a, width: 4}, {name: b, width: 3, type: int}]"
	checkReadings(t, "a.txt", []reading{
		{layout, "é😀   12\r\n\r\n x\r\n    007  \r\n", "é😀|12 /  x|∅ / ∅|7"},
		{layout + ", header: true", "a   b\nx   1", "x|1"},
		{"format: positional, columns: [{name: a, start: 3, width: 2}]", "abcdef", "cd"},
		{layout, "abcd1234", "!line 1: the line is longer"},
		{layout, "abcd1\nabcdx", "!line 2, column b"},
		{"format: positional, columns: [{name: a}]", "", "!needs a width"},
	})
}

func TestJSONLines(t *testing.T) {
	const typed = `decimal_mark: ",", columns: [{name: n, from: a, type: float}]`
	checkReadings(t, "a.jsonl", []reading{
		{"", `{"a":1,"b":"x\u00e9"}` + "\r\n\n" + ` {"c":{"d": [1]},"a":9007199254740993.5,"b":null}`, `1|xé|∅ / 9007199254740993.5|∅|{"d": [1]}`},
		{"", `{"a":1}` + "\n" + `{"a":"1"}`, `1 / "1"`},
		{typed, `{"a":1.5,"z":1}` + "\n" + `{"a":"2,5"}` + "\n{}", "1.5 / 2.5 / ∅"},
		{typed, "{}\n" + `{"a":true}`, "!line 2, column n"},
		{"", `{"a":1,"a":2}`, "!a key is repeated"},
		{"", `{"a":1}{"a":2}`, "!line 1: the line is not one JSON object"},
		{"", `{"a":1}` + "\n" + `{"a":`, "!line 2: the line is not one JSON object"},
		{"", `[{"a":1}]`, "!starts an array"},
	})
	table, _, err := readAll(fileOf(t, "a.jsonl", `{"a":1,"b":1,"c":"2024-01-01","d":true,"e":null}`+"\n"+`{"b":1e2}`), Options{})
	check(t, err)
	for i, want := range []change.Kind{change.Int64, change.Decimal, change.Text, change.Bool, change.Text} {
		if got := table.Columns[i].Type.Kind; got != want {
			t.Errorf("column %d is %s", i, got)
		}
	}
}

func TestXML(t *testing.T) {
	const shop = `<?xml version="1.0"?><!-- note --><s:shop xmlns:s="u" xmlns:xsi="x" v="2">
<order id="1"><line n="1"><sku>a&amp;<![CDATA[<b>]]></sku></line><line n="2"><sku/></line><total>5</total></order>
<order id="2"><total>6</total><line n="3">own<sku xsi:nil="true"/><tag k="x">X</tag><tag k="y">Y<i>!</i></tag></line></order>
<footer>end</footer></s:shop>`
	read := func(loop string, paths ...string) string {
		for i, path := range paths {
			paths[i] = fmt.Sprintf("{name: c%d, from: %q}", i, path)
		}
		return fmt.Sprintf("loop: %q, columns: [%s]", loop, strings.Join(paths, ","))
	}
	many := strings.Repeat("<r/>", largeElement/2)
	checkReadings(t, "a.xml", []reading{
		{read("/shop/order/line", "@n", "sku", "../@id", "../total", "../../@v", "/s:shop/footer"), shop, "1|a&<b>|1|5|2|end / 2||1|5|2|end / 3|∅|2|6|2|end"},
		{read("//order[@id='2']/*[2]", "tag[2]", "tag[@k='x']", "text()", ".", ".//i", "tag[1]/@k", "none", "../total"), shop, "Y!|X|own|ownXY!|!|x|∅|6"},
		{read("//a", "@n", "../@n"), `<a n="1"><a n="2"><a n="3"/></a></a>`, "1|∅ / 2|1 / 3|2"},
		{read("/a/b", "."), "<?xml version='1.0' encoding='ISO-8859-1'?><a><b>\xe9</b></a>", "é"},
		{read("/a/b", "."), "\ufeff<?xml version='1.0' encoding='ISO-8859-1'?><a><b>é</b></a>", "é"},
		{read("/a/b", "@n", "."), "<a><b n='1\r\n2\n3\t4&#10;5'>1\r\n2\t3</b></a>", "1 2 3 4\n5|1\n2\t3"},
		{read("/a/b", "@n"), "<a>\n<b n='1\t2'/>\n<b\nn='3'/></a>", "1 2 / 3"},
		{read("/a/b", "."), strings.Repeat("<a>", maxXMLDepth+1), "!nested more than"},
		{read("/a/b", "."), "<a/>", ""},
		{read("/a/g/r", "../v", "../../w"), "<a><g>" + many + "<v>1</v></g><g><r/><v>2</v></g><w>3</w></a>", strings.Repeat("1|3 / ", largeElement/2) + "2|3"},
		{read("//line", "tag"), shop, "!line 3, column c0: the path matches several"},
		{read("//line", "/shop/order/@id"), shop, "!the path matches several"},
		{read("/shop/orders", "."), shop, "!matches no element"},
		{read("/a/b", "."), "<a><b>1</b>", "!ends before"},
		{read("/a/b", "."), "<a>\n<b>1</c></a>", "!line 2"},
		{read("/a/b", "."), `<!DOCTYPE a [<!ENTITY e "text">]><a><b>&e;</b></a>`, "!entity"},
		{read("/a/b", "@n"), "<a>\n<b n='1' m='2' n='3'/></a>", "!line 2: the attribute n is repeated"},
		{read("/a/b", "@x:n"), "<a><b x:n='1' y:n='2'/></a>\n<!-- end -->\n", "1"},
		{read("/a/b", "."), "<a><b>1</b></a>\n<a><b>2</b></a>", "!line 2: there is a second root element"},
		{read("/a/b", "count(c)"), "<a/>", "!not understood"},
	})
}

func TestXMLRowsDoNotPileUp(t *testing.T) {
	const row = "<r>text that fills the file quickly, so that few rows make it large</r>"
	content := "<a>" + strings.Repeat(row, 4*largeElement/len(row)) + "</a>"
	reader, err := Open(fileOf(t, "a.xml", content), optionsOf(t, "loop: /a/r, columns: [{name: v, from: ../missing}]"))
	check(t, err)
	defer reader.Close()
	decoder := reader.decoder.(*xmlDecoder)
	check(t, decoder.next(new(record)))
	if len(decoder.queue) > 2*largeElement/len(row) {
		t.Errorf("%d rows wait", len(decoder.queue))
	}
	check(t, reader.Read(func(change.Rows) error { return nil }))
	if warnings := reader.Warnings(); len(warnings) != 1 || !strings.Contains(warnings[0], "../missing") {
		t.Error(warnings)
	}
}

func TestRejectsAndExpectedTypes(t *testing.T) {
	path := fileOf(t, "a.csv", "a,b\n1,x\nsecret,\"y\nz\"\n3\n,\n04,w\n")
	reader, err := Open(path, Options{})
	check(t, err)
	defer reader.Close()
	reader.Expect([]change.Column{{Name: "A", Type: change.Type{Kind: change.Int32}}})
	var rejects []string
	reader.OnReject = func(r *Reject) error {
		if rejects = append(rejects, fmt.Sprint(r.Line, " ", r.Column, " ", r.Record)); strings.Contains(r.Error(), "secret") {
			return errors.New("the error shows a value")
		}
		return nil
	}
	var got string
	check(t, reader.Read(func(rows change.Rows) error {
		got += show(reader.Table(), rows)
		return nil
	}))
	if got != "1|x / 4|w" || !slices.Equal(rejects, []string{"3 a secret,\"y\nz\"", "5  3"}) || len(reader.Warnings()) != 1 {
		t.Errorf("%q, %q, %q", got, rejects, reader.Warnings())
	}
}
