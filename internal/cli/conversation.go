package cli

import (
	"bufio"
	"context"
	"errors"
	"io"
	"iter"
	"strings"
	"sync/atomic"

	"github.com/godwit/godwit"
)

// A conversation turns what the user says into the model's next turn. Without a template, each prompt stands alone.
type conversation struct {
	model      *godwit.Model
	options    []godwit.GenerateOption
	chats, raw bool
	history    []godwit.Message
}

func (r *runner) newConversation(model *godwit.Model, options []godwit.GenerateOption) (*conversation, error) {
	c := &conversation{model: model, options: options, chats: model.Info().Chat && !r.raw, raw: r.raw}
	if r.flags.Changed("system") {
		if !c.chats {
			return nil, errors.New("--system needs a chat template, and the model has none")
		}
		c.history = []godwit.Message{{Role: "system", Content: r.system}}
	}
	return c, nil
}

func (c *conversation) reply(ctx context.Context, prompt string) iter.Seq2[godwit.Piece, error] {
	if c.chats {
		return c.model.Chat(ctx, append(c.history, godwit.Message{Role: "user", Content: prompt}), c.options...)
	}
	if !c.raw {
		return c.model.Generate(ctx, prompt, c.options...)
	}
	tokens, err := c.model.TokenizeTemplate(prompt)
	if err != nil {
		return func(yield func(godwit.Piece, error) bool) { yield(godwit.Piece{}, err) }
	}
	return c.model.GenerateTokens(ctx, tokens, c.options...)
}

// interrupts lets Ctrl-C end one reply, and not the program.
type interrupts struct {
	cancelReply atomic.Pointer[context.CancelFunc]
}

// divert cancels the reply in progress, and reports whether there was one.
func (i *interrupts) divert() bool {
	cancel := i.cancelReply.Swap(nil)
	if cancel != nil {
		(*cancel)()
	}
	return cancel != nil
}

func (r *runner) interact(ctx context.Context, c *conversation) error {
	r.notef("Ctrl-C stops a reply, \\ at the end of a line continues it, /clear starts anew, and /exit or Ctrl-D leaves.\n")
	lines, opening := bufio.NewReader(r.stdin), len(c.history)
	for {
		prompt, err := interruptibly(ctx, func() (string, error) { return r.readTurn(lines) })
		switch {
		case errors.Is(err, io.EOF):
			r.notef("\n")
			return nil
		case err != nil || prompt == "/exit":
			return err
		case prompt == "/clear":
			c.history = c.history[:opening]
		case strings.TrimSpace(prompt) != "":
			if err := r.takeTurn(ctx, c, prompt); err != nil {
				return err
			}
		}
	}
}

func (r *runner) readTurn(lines *bufio.Reader) (turn string, err error) {
	for marker := "\n> "; ; marker = ". " {
		r.notef("%s", marker)
		line, err := lines.ReadString('\n')
		if err != nil && line == "" {
			return "", err
		}
		line, continues := strings.CutSuffix(strings.TrimRight(line, "\r\n"), `\`)
		if turn += line; !continues {
			return turn, nil
		}
		turn += "\n"
	}
}

func (r *runner) takeTurn(ctx context.Context, c *conversation, prompt string) error {
	replyCtx, cancel := context.WithCancel(ctx)
	r.interrupts.cancelReply.Store(&cancel)
	defer r.interrupts.divert()
	result, _, err := r.stream(c.reply(replyCtx, prompt))
	switch {
	case errors.As(err, new(*godwit.TooLongError)):
		r.notef("[%v; /clear starts anew]\n", err)
		return nil
	case err != nil && (replyCtx.Err() == nil || ctx.Err() != nil):
		return err
	case result.Finish == godwit.FinishLength:
		r.notef("[%s]\n", ending(result, c.model.Info().ContextLength))
	}
	if result.Text != "" {
		c.history = append(c.history, godwit.Message{Role: "user", Content: prompt}, godwit.Message{Role: "assistant", Content: result.Text})
	}
	return nil
}
