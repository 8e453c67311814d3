package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
)

// CheckAddress returns an error if serving on an address needs an API key, and there is none.
func CheckAddress(address net.Addr, apiKey string) error {
	if tcp, ok := address.(*net.TCPAddr); ok && apiKey == "" && !tcp.IP.IsLoopback() {
		return fmt.Errorf("other machines can reach %s, so serving there needs an API key", address)
	}
	return nil
}

var sameOrigin = http.NewCrossOriginProtection()

// guard keeps out other machines and web pages. A page can post to loopback, which shows in Origin, or have its own
// name resolve to loopback, which shows in Host. It can't know the key, so with one the Host may be a proxy's.
func (s *Server) guard(r *http.Request) error {
	if err := sameOrigin.Check(r); err != nil {
		return failf(http.StatusForbidden, "forbidden_origin", "a web page may not use this server: %v", err)
	}
	if key := s.config.APIKey; key != "" {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		got, want := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(key))
		if r.URL.Path != healthPath && (subtle.ConstantTimeCompare(got[:], want[:]) == 0 || !strings.EqualFold(scheme, "Bearer")) {
			return failf(http.StatusUnauthorized, "invalid_api_key", "the API key is missing or wrong")
		}
		return nil
	}
	local, _ := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
	if err := CheckAddress(local, ""); err != nil {
		return failf(http.StatusForbidden, "forbidden_host", "%v", err)
	}
	if host := (&url.URL{Host: r.Host}).Hostname(); !strings.EqualFold(host, "localhost") && !net.ParseIP(host).IsLoopback() {
		return failf(http.StatusForbidden, "forbidden_host", "the host %q is not this machine, which alone is served without an API key", r.Host)
	}
	return nil
}
