package cli

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/server"
)

const apiKeyVariable = "GODWIT_API_KEY"

var serveCommand = command{
	name: "serve", arguments: "[NAME=]MODEL...",
	summary: "Serve models over OpenAI's HTTP API",
	details: "Requests name a model by NAME: by default its file's or folder's name, or owner/name.\nSIGTERM or Ctrl-C finishes the requests under way; a second one ends them.",
	examples: []string{
		`godwit serve hf:HuggingFaceTB/SmolLM2-360M-Instruct`,
		`godwit serve chat=model.gguf whisper-1=hf:openai/whisper-base`,
		apiKeyVariable + `=secret godwit serve model.gguf --addr :8080`,
	},
	prepare: prepareServe,
}

func prepareServe(c *console, flags *pflag.FlagSet) action {
	source := addModelFlags(c, flags)
	var config server.Config
	address := flags.String("addr", "127.0.0.1:8080", "where to listen; anywhere but loopback needs an API key")
	flags.StringVar(&config.APIKey, "api-key", "", "the bearer token that requests need (default: $"+apiKeyVariable+", which other users can't see)")
	flags.IntVarP(&source.context, "ctx-size", "c", 0, "the most tokens in a prompt and its answer (default: the model's limit)")
	flags.IntVar(&config.Running, "parallel", server.DefaultRunning, "how many requests run at once")
	flags.IntVar(&config.Waiting, "queue", server.DefaultWaiting, "how many more may wait")
	cacheMiB := flags.Int("cache-limit", godwit.DefaultCacheLimit>>20, "`MiB` of keys and values for each text model's requests, beyond which they wait")
	bodyMiB := flags.Int64("max-body", server.DefaultBodyBytes>>20, "`MiB` of JSON in a request")
	audioMiB := flags.Int64("max-audio", server.DefaultAudioBytes>>20, "`MiB` of an upload")
	return func(ctx context.Context, args []string) (err error) {
		if args, err = source.takeName(args, len(args)); err != nil {
			return err
		}
		if limits := []int64{int64(config.Running), int64(config.Waiting), int64(*cacheMiB), *bodyMiB, *audioMiB}; slices.Min(limits) < 1 || slices.Max(limits) > 1<<30 {
			return usagef("--parallel, --queue, --cache-limit, --max-body and --max-audio must be from 1 to %d", 1<<30)
		}
		config.APIKey, config.BodyBytes, config.AudioBytes = cmp.Or(config.APIKey, os.Getenv(apiKeyVariable)), *bodyMiB<<20, *audioMiB<<20
		tcp, err := net.ResolveTCPAddr("tcp", *address)
		if err == nil {
			err = server.CheckAddress(tcp, config.APIKey)
		}
		if err != nil {
			return usagef("--addr: %w", err)
		}
		listener, err := net.ListenTCP("tcp", tcp) // first, since models may take minutes to fetch
		if err != nil {
			return err
		}
		defer listener.Close() //nolint:errcheck // Serve has closed it, unless there is another error
		config.Models = map[string]*godwit.Model{}
		defer func() {
			for _, model := range config.Models {
				err = errors.Join(err, model.Close())
			}
		}()
		for _, argument := range append([]string{source.name}, args...) {
			if err := source.openInto(ctx, config.Models, argument, godwit.CacheLimit(*cacheMiB<<20)); err != nil {
				return err
			}
		}
		handler, err := server.New(config)
		if err != nil {
			return err
		}
		c.notef("Serving %s at http://%s/v1\n", strings.Join(slices.Sorted(maps.Keys(config.Models)), ", "), listener.Addr())
		return handler.Serve(ctx, listener)
	}
}

// openInto opens [NAME=]MODEL. The flag for a context applies to text models alone.
func (m modelFlags) openInto(ctx context.Context, models map[string]*godwit.Model, argument string, options ...godwit.OpenOption) (err error) {
	var name string
	if name, m.name = servedName(argument); models[name] != nil {
		return usagef("two models are named %s; name one with NAME=MODEL", name)
	}
	if m.context > 0 {
		path, err := m.fetch(ctx)
		if err != nil {
			return err
		}
		if info, err := godwit.Inspect(ctx, path); err == nil && info.Kind != godwit.KindText {
			m.context = 0
		}
	}
	model, err := m.open(ctx, options...)
	if err == nil {
		models[name] = model
	}
	return err
}

func servedName(argument string) (name, model string) {
	if name, model, named := strings.Cut(argument, "="); named && name != "" {
		if _, err := os.Stat(argument); err != nil {
			return name, model
		}
	}
	if repository, ok := strings.CutPrefix(argument, "hf:"); ok {
		return repository, argument
	}
	name = filepath.Base(argument)
	for _, extension := range []string{".zst", ".gguf", ".bin"} {
		name = strings.TrimSuffix(name, extension)
	}
	return name, argument
}
