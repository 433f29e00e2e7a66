package web

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/url"
	"strings"

	"tailrace/internal/preflight"
)

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// guard admits whoever has the token or, if there is none, asks for a loopback host by name.
// A page whose own name has been pointed at this machine can do neither.
func (s *Server) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cache-Control", "no-store")
		switch {
		case s.token != "" && !sameSecret(offeredToken(r), s.token):
			header.Set("WWW-Authenticate", `Basic realm="Tailrace", charset="UTF-8"`)
			http.Error(w, "Give listen_token as a bearer token, or as the password of any user.", http.StatusUnauthorized)
		case s.token == "" && !preflight.IsLoopback((&url.URL{Host: r.Host}).Hostname()):
			http.Error(w, "Ask for localhost or 127.0.0.1. To use another name, set listen_token.", http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func offeredToken(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return token
	}
	_, password, _ := r.BasicAuth()
	return password
}

// sameSecret compares digests, so that its time tells nothing of the length either.
func sameSecret(a, b string) bool {
	first, second := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(first[:], second[:]) == 1
}
