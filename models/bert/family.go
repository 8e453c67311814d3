// Package bert is BERT, for embeddings and reranking. Importing it registers it.
package bert

import "github.com/godwit/godwit/models"

// Architecture is the family's name in GGUF.
const Architecture = "bert"

// ScoreWeight is the tensor that only a reranker has.
const ScoreWeight = "cls.output.weight"

// What Sentence Transformers declares and GGUF has no key for. Other programs ignore these.
const (
	LengthKey     = "godwit.max_length"
	normalizedKey = "godwit.normalized"
	queryKey      = "godwit.query_prefix"
	documentKey   = "godwit.document_prefix"
)

// poolings are by the value of pooling_type. 0 asks for none, which is no use to us.
var poolings = []models.PoolingKind{models.PoolMean, models.PoolMean, models.PoolFirst, models.PoolLast, models.PoolRank}

func init() {
	models.Register(models.Family{Architecture: Architecture, Load: load, Checkpoint: models.Checkpoint{ModelTypes: []string{"bert"}, Convert: convert}})
}
