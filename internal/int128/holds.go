package int128

import "tailrace/change"

// Holds reports whether a type is a decimal whose finite values are integers of up to [MaxDigits] at one scale.
func Holds(t change.Type) bool {
	return t.Kind == change.Decimal && t.Precision > 0 && t.Precision <= MaxDigits && t.Scale >= 0 && t.Scale <= t.Precision
}
