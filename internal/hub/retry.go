package hub

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"time"
)

// maxWait is the longest pause that the hub may ask for. Beyond it the user is
// told, since a silent wait looks like a hang.
const maxWait = time.Minute

// transient marks a failure that another attempt may not meet.
type transient struct {
	error
	wait time.Duration // what the server asked for
}

func (t transient) Unwrap() error { return t.error }

// retry repeats attempt after transient failures. One that made progress
// starts the count again, so a long download survives any number of breaks.
func (c *Client) retry(ctx context.Context, attempt func() (progressed bool, err error)) error {
	for failures := 0; ; failures++ {
		progressed, err := attempt()
		if err != nil && ctx.Err() != nil {
			return ctx.Err()
		}
		if progressed {
			failures = 0
		}
		t, ok := errors.AsType[transient](err)
		if !ok || failures >= c.Retries {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(max(t.wait, c.RetryDelay<<failures)):
		}
	}
}

func networkError(err error) error {
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	if dns, ok := errors.AsType[*net.DNSError](err); badCertificate || ok && dns.IsNotFound {
		return err
	}
	return transient{error: err}
}

// statusError explains a refusal by the hub's X-Error headers.
func statusError(resp *http.Response) error {
	status := fmt.Sprintf("HTTP %d", resp.StatusCode)
	message := resp.Header.Get("X-Error-Message")
	if message != "" {
		status += fmt.Sprintf(" %q", message)
	}
	switch code := resp.Header.Get("X-Error-Code"); {
	case code == "GatedRepo":
		return fmt.Errorf("the model is gated: accept its terms on the hub, and set HF_TOKEN to that account's token (%s)", status)
	case code == "RevisionNotFound":
		return fmt.Errorf("no such branch, tag or commit (%s)", status)
	case message == "Invalid credentials in Authorization header":
		return fmt.Errorf("the hub rejects HF_TOKEN: replace it, or unset it for a public model (%s)", status)
	case code == "RepoNotFound", resp.StatusCode == http.StatusUnauthorized:
		// The hub answers 401 for a missing repository, to hide private ones.
		return fmt.Errorf("no such repository, or it is private and HF_TOKEN is missing or wrong (%s)", status)
	}
	switch resp.StatusCode {
	case http.StatusTooManyRequests, http.StatusRequestTimeout, http.StatusInternalServerError,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		wait := requestedWait(resp.Header)
		if wait > maxWait {
			return fmt.Errorf("the hub asks to try again in %v; setting HF_TOKEN raises its rate limit (%s)", wait, status)
		}
		return transient{fmt.Errorf("the hub is busy or failing (%s)", status), wait}
	case http.StatusNotFound:
		return fmt.Errorf("not found on the hub (%s)", status)
	}
	return fmt.Errorf("the hub refused the request (%s)", status)
}

// exhaustedLimit matches `"api";r=0;t=55`: no requests remain for 55 seconds.
var exhaustedLimit = regexp.MustCompile(`;\s*r\s*=\s*0\s*;\s*t\s*=\s*(\d+)`)

func requestedWait(header http.Header) time.Duration {
	text := header.Get("Retry-After")
	if match := exhaustedLimit.FindStringSubmatch(header.Get("RateLimit")); match != nil {
		text = match[1]
	}
	seconds, _ := strconv.ParseUint(text, 10, 31) // 0 if absent
	return time.Duration(seconds) * time.Second
}
