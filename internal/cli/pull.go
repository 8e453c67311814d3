package cli

import (
	"context"
	"fmt"
	"text/tabwriter"

	"github.com/spf13/pflag"

	"github.com/godwit/godwit"
)

var pullCommand = command{
	name: "pull", arguments: "[MODEL]",
	summary:  "Fetch and convert a model ahead of time and print its path; alone, list the cache",
	examples: []string{"godwit pull --type F16 hf:openai-community/gpt2", "godwit pull"},
	prepare: func(c *console, flags *pflag.FlagSet) action {
		model := addSourceFlags(c, flags)
		return func(ctx context.Context, args []string) error {
			if len(args) == 0 && flags.NFlag() == 0 {
				return c.printCache()
			}
			if _, err := model.takeName(args, 0); err != nil {
				return err
			}
			path, err := model.fetch(ctx, godwit.Refresh())
			if err != nil {
				return err
			}
			return c.printf("%s\n", path)
		}
	},
}

func (c *console) printCache() error {
	cached, err := godwit.Cached("")
	if err != nil {
		return err
	}
	if len(cached) == 0 {
		c.notef("The cache is empty.\n")
	}
	table := tabwriter.NewWriter(c.stdout, 0, 0, 2, ' ', 0)
	for _, m := range cached {
		if _, err := fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", m.Name, m.Type, megabytes(m.Size), m.Path); err != nil {
			return err
		}
	}
	return table.Flush()
}
