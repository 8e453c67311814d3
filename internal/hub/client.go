// Package hub downloads model repositories from the Hugging Face hub into a cache.
package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

// ErrOffline reports that something is not cached and may not be fetched.
var ErrOffline = errors.New("HF_HUB_OFFLINE forbids asking the hub")

// A Client reads one hub through one cache folder. It is safe for concurrent
// use, and clients in several processes may share the folder.
type Client struct {
	Dir      string // the cache folder
	Endpoint string
	Token    string // sent to Endpoint's scheme, host and port alone
	Offline  bool

	Retries      int           // of a request that fails without making progress
	RetryDelay   time.Duration // before the first retry; it doubles
	StallTimeout time.Duration // the longest silence that is not a failure
	MaxRange     int64         // the most bytes that one request asks for

	// Progress, if set, gets the bytes present of each file being downloaded.
	Progress func(file string, done, total int64)
}

// New returns a client set up from the variables that the hub's own client reads.
func New(dir string) *Client {
	c := &Client{
		Dir:          dir,
		Endpoint:     cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"),
		Token:        strings.TrimSpace(os.Getenv("HF_TOKEN")),
		Offline:      slices.Contains([]string{"1", "ON", "YES", "TRUE"}, strings.ToUpper(os.Getenv("HF_HUB_OFFLINE"))),
		Retries:      5,
		RetryDelay:   250 * time.Millisecond,
		StallTimeout: 30 * time.Second,
		MaxRange:     10e9, // the hub's CDN may refuse more than 50 GB
	}
	if seconds, err := strconv.ParseInt(os.Getenv("HF_HUB_DOWNLOAD_TIMEOUT"), 10, 32); err == nil && seconds > 0 {
		c.StallTimeout = time.Duration(seconds) * time.Second
	}
	return c
}

// A session is a run of requests that share connections.
type session struct {
	*Client
	endpoint  *url.URL
	transport *http.Transport
}

func (c *Client) connect() (*session, error) {
	if c.Offline {
		return nil, ErrOffline
	}
	endpoint, err := url.Parse(strings.TrimRight(c.Endpoint, "/"))
	if err != nil || endpoint.Host == "" || (endpoint.Scheme != "https" && endpoint.Scheme != "http") {
		return nil, fmt.Errorf("HF_ENDPOINT %q is not an http or https URL", c.Endpoint)
	}
	// HTTP/1 only: a retry after a stall then gets a new connection.
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, Protocols: new(http.Protocols)}
	transport.Protocols.SetHTTP1(true)
	return &session{c, endpoint, transport}, nil
}

// close leaves no connection or goroutine in the caller's process.
func (s *session) close() { s.transport.CloseIdleConnections() }

// RoundTrip adds the token hop by hop. net/http would carry a header set on the
// first request to subdomains and to other ports.
func (s *session) RoundTrip(req *http.Request) (*http.Response, error) {
	if s.Token != "" && req.URL.Scheme == s.endpoint.Scheme && strings.EqualFold(req.URL.Host, s.endpoint.Host) {
		req = req.Clone(req.Context())
		req.Header.Set("Authorization", "Bearer "+s.Token)
	}
	return s.transport.RoundTrip(req)
}

// get makes one request, and hands a successful response to read. Failures of
// the network, in the body too, are marked transient.
func (s *session) get(ctx context.Context, address string, header http.Header, read func(*http.Response) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(s.StallTimeout, func() { cancel(fmt.Errorf("no data for %v", s.StallTimeout)) })
	defer watchdog.Stop()

	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	if header != nil {
		req.Header = header
	}
	req.Header.Set("User-Agent", "godwit")
	resp, err := (&http.Client{Transport: s}).Do(req)
	if err != nil {
		return networkError(err)
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusPartialContent {
		return statusError(resp)
	}
	watchdog.Stop()
	resp.Body = watchedBody{resp.Body, watchdog, s.StallTimeout}
	return read(resp)
}

// watchedBody runs the watchdog only while it waits for the network.
type watchedBody struct {
	io.ReadCloser
	watchdog *time.Timer
	timeout  time.Duration
}

func (b watchedBody) Read(p []byte) (int, error) {
	b.watchdog.Reset(b.timeout)
	n, err := b.ReadCloser.Read(p)
	b.watchdog.Stop()
	if err != nil && err != io.EOF {
		err = networkError(err)
	}
	return n, err
}
