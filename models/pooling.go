package models

// A PoolingKind says which of a text's rows make its vector.
type PoolingKind string

// The kinds of pooling.
const (
	PoolMean  PoolingKind = "mean"
	PoolFirst PoolingKind = "first"
	PoolLast  PoolingKind = "last"
	PoolRank  PoolingKind = "rank" // the first, of a pair of texts; the head makes it one score
)

// Pooling is how a model declares that texts become vectors.
type Pooling struct {
	Kind       PoolingKind
	Normalized bool // to a length of 1
	// What goes before each query, and before any other text.
	QueryPrefix, DocumentPrefix string
}
