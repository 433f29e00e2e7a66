package secret

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
)

const key = "correct horse ~ battery"

var plains = []string{"p", "8 bytes!", " Grüße, 世界 😀 (a=b) ", strings.Repeat("long", 40)}

func TestReadsWhatJasyptWrites(t *testing.T) {
	jar := cmp.Or(os.Getenv("JASYPT_JAR"), "/usr/share/java/jasypt.jar")
	for _, plain := range plains {
		plain = strings.TrimSpace(plain)
		command := exec.Command("java", "-cp", jar, "org.jasypt.intf.cli.JasyptPBEStringEncryptionCLI",
			"input="+plain, "password="+key, "algorithm=PBEWithMD5AndDES", "verbose=false")
		command.Env = append(os.Environ(), "LC_ALL=C.UTF-8")
		output, err := command.Output()
		if err != nil {
			t.Fatalf("run Jasypt, which `make test` installs: %v", err)
		}
		sealed := "ENC(" + string(output) + ")"
		if got, err := Decrypt(sealed, key); got != plain || err != nil {
			t.Errorf("%s gives %q, %v; want %q", sealed, got, err, plain)
		}
	}
}

func TestWrongKeyForJasypt(t *testing.T) {
	const sealed = "ENC(gJrvA/l3+C+D/d8kJxWVZSIJ46yE1MS/)"
	if got, err := Decrypt(sealed, key); got != "the password" || err != nil {
		t.Fatal(got, err)
	}
	for i := range 1000 {
		if got, err := Decrypt(sealed, fmt.Sprint("wrong", i)); err == nil {
			t.Errorf("key %d gives %q", i, got)
		}
	}
}

func TestRoundTrip(t *testing.T) {
	for _, plain := range append(plains, "", "\x00\xff") {
		sealed, err := Encrypt(plain, key)
		again, _ := Encrypt(plain, key)
		got, openErr := Decrypt(" "+sealed+" ", key)
		if err != nil || openErr != nil || got != plain || sealed == again {
			t.Errorf("%q gives %s and %s, then %q: %v, %v", plain, sealed, again, got, err, openErr)
		}
	}
}

func TestRefusals(t *testing.T) {
	sealed, _ := Encrypt("secret", key)
	raw, _ := base64.StdEncoding.DecodeString(sealed[len("ENC(v1:") : len(sealed)-1])
	raw[len(raw)-20] ^= 1
	for _, c := range []struct {
		value, key string
		want       error
	}{
		{sealed, "other", errWrongKey}, {sealed, "", ErrNoKey},
		{"ENC(v1:" + base64.StdEncoding.EncodeToString(raw) + ")", key, errWrongKey},
		{"ENC(v1:" + base64.StdEncoding.EncodeToString(raw[:17]) + ")", key, errWrongKey},
		{"ENC()", key, errMalformed}, {"ENC(v2:AAAA)", key, errMalformed},
	} {
		if _, err := Decrypt(c.value, c.key); !errors.Is(err, c.want) {
			t.Errorf("%s: %v", c.value, err)
		}
	}
}
