package tokenizer

import (
	"fmt"
	"strings"

	"github.com/godwit/godwit/gguf"
)

// maxAddedBytes bounds the work of matching at one position of the text.
const maxAddedBytes = 1024

// addedTokens is a trie of the control and user-defined tokens, which are cut out of a text first.
type addedTokens struct {
	opens [256]bool        // first bytes
	edges map[uint64]int32 // node<<8 | byte: the next node
	nodes []addedToken     // the root is 0
}

type addedToken struct {
	id                    int32 // None inside a token
	control               bool
	stripLeft, stripRight bool // it swallows the white space on that side
}

func loadAddedTokens(meta *gguf.Metadata, v *vocabulary) (*addedTokens, error) {
	left, err := v.loadIDs(meta, keyStripLeft)
	if err != nil {
		return nil, err
	}
	right, err := v.loadIDs(meta, keyStripRight)
	if err != nil {
		return nil, err
	}
	// Phi-3's tokens strip, and its name is all that llama.cpp's files have to show for it.
	name, _ := meta.String("general.name")
	name = strings.ToLower(name)
	phi3 := !meta.Has(keyStripRight) && (strings.Contains(name, "phi-3") || strings.Contains(name, "phi3"))

	a := &addedTokens{edges: map[uint64]int32{}, nodes: []addedToken{{id: None}}}
	nodeOf := map[int32]int32{}
	for i, kind := range v.kinds {
		id, text := int32(i), v.tokens[i]
		if !kind.isControl() && kind != kindUserDefined || text == "" {
			continue
		}
		if len(text) > maxAddedBytes {
			return nil, fmt.Errorf("added token %d has %d bytes; the limit is %d", id, len(text), maxAddedBytes)
		}
		nodeOf[id] = a.insert(text, addedToken{
			id:         id,
			control:    kind.isControl(),
			stripRight: phi3 && text != "<unk>" && text != "<s>" && text != "<|endoftext|>",
		})
	}
	for _, id := range left {
		a.nodes[nodeOf[id]].stripLeft = true
	}
	for _, id := range right {
		a.nodes[nodeOf[id]].stripRight = true
	}
	return a, nil
}

func (a *addedTokens) insert(text string, token addedToken) (node int32) {
	a.opens[text[0]] = true
	for i := range len(text) {
		edge := uint64(node)<<8 | uint64(text[i])
		if node = a.edges[edge]; node == 0 {
			node = int32(len(a.nodes))
			a.edges[edge] = node
			a.nodes = append(a.nodes, addedToken{id: None})
		}
	}
	a.nodes[node] = token
	return node
}

// longest returns the longest token that opens text, and its size, or 0.
// A control token must lie within the first trustedBytes.
func (a *addedTokens) longest(text string, trustedBytes int) (token addedToken, size int) {
	node := int32(0)
	for i := range len(text) {
		if node = a.edges[uint64(node)<<8|uint64(text[i])]; node == 0 {
			break
		}
		if found := a.nodes[node]; found.id != None && (!found.control || i < trustedBytes) {
			token, size = found, i+1
		}
	}
	return token, size
}
