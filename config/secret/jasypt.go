package secret

import (
	"bytes"
	"crypto/cipher"
	"crypto/des"
	"crypto/md5"
	"unicode"
	"unicode/utf8"
)

const jasyptIterations = 1000

// openJasypt undoes PBES1 of RFC 8018. The salt is the first block.
func openJasypt(sealed []byte, passphrase string) (string, error) {
	if len(sealed)%des.BlockSize != 0 {
		return "", errMalformed
	}
	salt, plain := sealed[:des.BlockSize], sealed[des.BlockSize:]
	derived := md5.Sum(append([]byte(passphrase), salt...))
	for range jasyptIterations - 1 {
		derived = md5.Sum(derived[:])
	}
	block, err := des.NewCipher(derived[:des.BlockSize])
	if err != nil {
		return "", err
	}
	cipher.NewCBCDecrypter(block, derived[des.BlockSize:]).CryptBlocks(plain, plain)
	padding := plain[len(plain)-1]
	plain, padded := bytes.CutSuffix(plain, bytes.Repeat([]byte{padding}, int(padding)))
	// Nothing authenticates the value, and one wrong key in 256 gives good padding. Few of those give text.
	isBinary := func(r rune) bool { return unicode.IsControl(r) && r != '\t' && r != '\n' && r != '\r' }
	if !padded || padding == 0 || padding > des.BlockSize || !utf8.Valid(plain) || bytes.ContainsFunc(plain, isBinary) {
		return "", errWrongKey
	}
	return string(plain), nil
}
