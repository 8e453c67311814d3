// Chat talks with a model, a line at a time:
//
//	go run ./examples/chat hf:HuggingFaceTB/SmolLM2-360M-Instruct
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/godwit/godwit"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: chat MODEL")
	}
	if err := chat(context.Background(), os.Args[1], os.Stdin, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func chat(ctx context.Context, name string, in io.Reader, out io.Writer) (err error) {
	model, err := godwit.Open(ctx, name)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, model.Close()) }()

	// Each call gets the whole history. The model finds it in its cache, and computes only the new turn.
	var history []godwit.Message
	lines := bufio.NewScanner(in)
	for lines.Scan() {
		history = append(history, godwit.Message{Role: "user", Content: lines.Text()})
		reply := godwit.Message{Role: "assistant"}
		for piece, err := range model.Chat(ctx, history, godwit.MaxTokens(256)) {
			if err != nil {
				return err
			}
			if reply.Content += piece.Text; piece.Finish != "" {
				piece.Text += fmt.Sprintf("\n[%s; %d tokens were cached]\n", piece.Finish, piece.Reused)
			}
			if _, err := io.WriteString(out, piece.Text); err != nil {
				return err
			}
		}
		history = append(history, reply)
	}
	return lines.Err()
}
