package secret

import "strings"

// FromFile returns the secret that a file holds, without the byte order mark and the line end that editors add.
func FromFile(content []byte) string {
	return strings.TrimRight(strings.TrimPrefix(string(content), "\ufeff"), "\r\n")
}
