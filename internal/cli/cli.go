// Package cli is the command line. Results go to stdout; progress, timings and errors to stderr.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/pflag"
	"golang.org/x/term"
)

// A command declares its flags, and returns the function that runs it on the other arguments.
type command struct {
	name, arguments, summary string
	details                  string // more help, if any
	examples                 []string
	prepare                  func(*console, *pflag.FlagSet) action
}

type action func(ctx context.Context, args []string) error

var commands = []command{runCommand, quantizeCommand, finetuneCommand, serveCommand, pullCommand, speedCommand, perplexityCommand, opsCommand, limitsCommand}

// A console is the three streams, and which of them are terminals.
type console struct {
	stdin                          io.Reader
	stdout, stderr                 io.Writer
	stdinIsTerminal, showsProgress bool
	interrupts                     *interrupts
}

// A usageError is a wrong call, which exits with 2.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// Main runs a command line and exits.
func Main(args []string) {
	c := &console{
		stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, interrupts: &interrupts{},
		stdinIsTerminal: term.IsTerminal(int(os.Stdin.Fd())), showsProgress: term.IsTerminal(int(os.Stderr.Fd())),
	}
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		for <-signals == os.Interrupt && c.interrupts.divert() {
		}
		signal.Stop(signals) // a second one kills
		cancel()
	}()
	os.Exit(c.run(ctx, args))
}

// run returns the exit status.
func (c *console) run(ctx context.Context, args []string) int {
	err := c.dispatch(ctx, args)
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		c.notef("godwit: interrupted\n")
		return 1
	}
	c.notef("godwit: %v\n", err)
	if errors.As(err, new(usageError)) {
		return 2
	}
	return 1
}

func (c *console) dispatch(ctx context.Context, args []string) error {
	for _, cmd := range commands {
		if words := strings.Fields(cmd.name); len(args) >= len(words) && slices.Equal(args[:len(words)], words) {
			return c.execute(ctx, cmd, args[len(words):])
		}
	}
	switch {
	case len(args) == 0:
		return usagef("no command\n\n%s", overview())
	case args[0] == "help" || slices.Contains(args, "-h") || slices.Contains(args, "--help"):
		return c.printf("%s\n", overview())
	case args[0] == "--version":
		return c.printVersion()
	}
	return usagef("unknown command %q\n\n%s", strings.Join(args[:min(2, len(args))], " "), overview())
}

func overview() string {
	text := "Usage: godwit COMMAND [flags]\n\n"
	for _, cmd := range commands {
		text += fmt.Sprintf("  %-17s %s\n", cmd.name, cmd.summary)
	}
	return text + "\nSee godwit COMMAND --help for its flags and examples."
}

func (c *console) execute(ctx context.Context, cmd command, args []string) error {
	flags := pflag.NewFlagSet(cmd.name, pflag.ContinueOnError)
	flags.SortFlags = false
	flags.SetOutput(io.Discard)
	act := cmd.prepare(c, flags)
	version, help := flags.Bool("version", false, "print the version"), flags.BoolP("help", "h", false, "print this help")
	err := refuseSingleDashWords(flags, args)
	if err == nil {
		err = flags.Parse(args)
	}
	switch {
	case err != nil:
		return usagef("%w (see godwit %s --help)", err, cmd.name)
	case *version:
		return c.printVersion()
	case *help:
		return c.printf("Usage: godwit %s [flags] %s\n\n%s.\n%s\n\nFlags:\n%s\nExamples:\n  %s\n",
			cmd.name, cmd.arguments, cmd.summary, strings.TrimSpace(modelHelp+"\n"+cmd.details), flags.FlagUsages(), strings.Join(cmd.examples, "\n  "))
	}
	return act(ctx, flags.Args())
}

func (c *console) printVersion() error {
	version := "(unknown)"
	if info, ok := debug.ReadBuildInfo(); ok {
		version = info.Main.Version
	}
	return c.printf("godwit %s\n", version)
}

func (c *console) printf(format string, args ...any) error {
	_, err := fmt.Fprintf(c.stdout, format, args...)
	return err
}

// notef writes to stderr, where a failure has nowhere to be reported.
func (c *console) notef(format string, args ...any) { _, _ = fmt.Fprintf(c.stderr, format, args...) }

func printJSON[T any](c *console, value T) error {
	encoder := json.NewEncoder(c.stdout)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
