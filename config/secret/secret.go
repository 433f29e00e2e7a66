// Package secret reads and writes ENC(...) values.
//
// It writes ENC(v1:BASE64), which holds a 16-byte salt, a nonce and an
// AES-256-GCM ciphertext, under a key that Argon2id derives from the
// passphrase. It also reads what Jasypt wrote with PBEWithMD5AndDES.
package secret

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"strings"

	"golang.org/x/crypto/argon2"
)

const (
	version  = "v1"
	saltSize = 16

	argonPasses    = 2
	argonKibibytes = 19 << 10
	aesKeySize     = 32
)

var (
	// ErrNoKey says that the passphrase is empty.
	ErrNoKey = errors.New("there is no key for ENC(...): set TAILRACE_CONTEXT_KEY")

	errWrongKey  = errors.New("the key does not open ENC(...): check TAILRACE_CONTEXT_KEY, and that the value is whole")
	errMalformed = errors.New("ENC(...) holds neither the output of `tailrace secret encrypt` nor that of Jasypt's PBEWithMD5AndDES")
)

// IsEncrypted reports whether a whole value has the form ENC(...).
func IsEncrypted(value string) bool {
	value = strings.TrimSpace(value)
	return strings.HasPrefix(value, "ENC(") && strings.HasSuffix(value, ")")
}

// Encrypt returns ENC(v1:...).
func Encrypt(plain, passphrase string) (string, error) {
	salt := make([]byte, saltSize)
	rand.Read(salt)
	sealer, err := newSealer(passphrase, salt)
	if err != nil {
		return "", err
	}
	sealed := sealer.Seal(salt, nil, []byte(plain), []byte(version))
	return "ENC(" + version + ":" + base64.StdEncoding.EncodeToString(sealed) + ")", nil
}

// Decrypt opens an ENC(...) value, and returns any other as it is.
func Decrypt(value, passphrase string) (string, error) {
	if !IsEncrypted(value) {
		return value, nil
	}
	if passphrase == "" {
		return "", ErrNoKey
	}
	value = strings.Join(strings.Fields(value), "")
	encoded, modern := strings.CutPrefix(value[len("ENC("):len(value)-1], version+":")
	sealed, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || len(sealed) < saltSize {
		return "", errMalformed
	}
	if !modern {
		return openJasypt(sealed, passphrase)
	}
	sealer, err := newSealer(passphrase, sealed[:saltSize])
	if err != nil {
		return "", err
	}
	plain, err := sealer.Open(nil, nil, sealed[saltSize:], []byte(version))
	if err != nil {
		return "", errWrongKey
	}
	return string(plain), nil
}

func newSealer(passphrase string, salt []byte) (cipher.AEAD, error) {
	if passphrase == "" {
		return nil, ErrNoKey
	}
	block, err := aes.NewCipher(argon2.IDKey([]byte(passphrase), salt, argonPasses, argonKibibytes, 1, aesKeySize))
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}
