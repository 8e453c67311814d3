// Package gemma is Gemma 3 and Gemma 4, for text. Importing it registers them.
package gemma

import (
	"fmt"

	"github.com/godwit/godwit/models"
)

// A generation is 3 or 4.
type generation int

func init() {
	for _, g := range []generation{3, 4} {
		name := fmt.Sprint("gemma", g)
		checkpoint := models.Checkpoint{ModelTypes: []string{name, name + "_text"}, Convert: g.convert}
		models.Register(models.Family{Architecture: name, Load: g.load, Checkpoint: checkpoint})
	}
}
