package subscribe

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"hash"

	"tailrace/change"
	"tailrace/internal/fault"
	"tailrace/jobs/formula"
)

// recoder appends the cell that stands for one with a value.
type recoder func(dst []byte, cell change.Cell) ([]byte, error)

func newRecoder(from change.Kind, treatment Treatment, hashKey string, isKey bool) recoder {
	if treatment.Hashed {
		return (&hasher{kind: from, mac: hmac.New(sha256.New, []byte(hashKey))}).append
	} else if treatment.Type.Kind == "" {
		return nil
	}
	converter := formula.To(treatment.Type)
	var was, is []byte
	return func(dst []byte, cell change.Cell) ([]byte, error) {
		extended, err := converter.Append(dst, formula.Of(from, cell))
		if err != nil || !isKey {
			return extended, err
		}
		// Two keys such as 1 and 01 must not become one.
		if converted := change.Cell(extended[len(dst):]); converted.HasValue() {
			was, is = change.AppendText(was[:0], from, cell.Value()), change.AppendText(is[:0], treatment.Type.Kind, converted.Value())
			if bytes.Equal(was, is) {
				return extended, nil
			}
		}
		return dst, fault.Table("a key would be spelt differently")
	}
}

// hasher digests text forms, so that equal values of different types still join.
type hasher struct {
	kind      change.Kind
	mac       hash.Hash
	text, sum []byte
}

func (h *hasher) append(dst []byte, cell change.Cell) ([]byte, error) {
	h.text = change.AppendText(h.text[:0], h.kind, cell.Value())
	if h.kind == change.Decimal && bytes.IndexByte(h.text, '.') >= 0 {
		h.text = bytes.TrimSuffix(bytes.TrimRight(h.text, "0"), []byte("."))
	}
	h.mac.Reset()
	h.mac.Write(h.text)
	h.sum = h.mac.Sum(h.sum[:0])
	dst, start := change.BeginCell(dst)
	return change.EndCell(hex.AppendEncode(dst, h.sum), start), nil
}

// keyPrint tells one key from another without giving it away.
func keyPrint(key string) string {
	mac := hmac.New(sha256.New, []byte("tailrace key"))
	mac.Write([]byte(key))
	return hex.EncodeToString(mac.Sum(nil)[:8])
}
