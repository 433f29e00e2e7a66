// Package change is the vocabulary that sources, the log and targets share:
// tables, canonical types, rows and records.
//
// A row is a big-endian 16-bit count and that many cells. A cell is a
// big-endian 32-bit length and that many bytes; length -1 is NULL and -2 is a
// cell that the source did not send. [Kind] gives the bytes of each type. This
// is PostgreSQL's binary COPY layout, so most of its rows need no conversion.
//
// A record is its kind in one byte, then three unsigned varints (the table and
// the lengths of two fields), then the fields. [RecordKind] says what they hold.
//
// These layouts are stored in the log, whose format version covers them.
package change
