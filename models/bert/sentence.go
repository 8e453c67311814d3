package bert

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/models"
)

// companions are the files in which Sentence Transformers declares how a text becomes a vector.
func companions(c *models.Conversion) []models.Companion {
	return []models.Companion{
		companion(c, "modules.json", readModules), companion(c, "1_Pooling/config.json", readPooling),
		companion(c, "sentence_bert_config.json", readLength), companion(c, "config_sentence_transformers.json", readPrompts),
	}
}

func companion[Fields any](c *models.Conversion, name string, read func(*models.Conversion, Fields) error) models.Companion {
	return models.Companion{Name: name, Read: func(text []byte) error {
		var fields Fields
		if err := json.Unmarshal(text, &fields); err != nil {
			return err
		}
		return read(c, fields)
	}}
}

func readModules(c *models.Conversion, modules []struct{ Type, Path string }) error {
	for _, module := range modules {
		switch kind := strings.TrimPrefix(path.Ext(module.Type), "."); {
		case kind == "Normalize":
			c.Metadata.Set(key(normalizedKey), gguf.ValueOf(true))
		case kind != "Transformer" && (kind != "Pooling" || module.Path != "1_Pooling"):
			return fmt.Errorf("the module %s in %q is not supported", module.Type, module.Path)
		}
	}
	return nil
}

func readPooling(c *models.Conversion, settings map[string]json.RawMessage) error {
	modes := map[string]models.PoolingKind{
		"pooling_mode_mean_tokens=true": models.PoolMean, "pooling_mode_cls_token=true": models.PoolFirst, "pooling_mode_lasttoken=true": models.PoolLast,
		`pooling_mode="mean"`: models.PoolMean, `pooling_mode="cls"`: models.PoolFirst, `pooling_mode="lasttoken"`: models.PoolLast,
	}
	var kinds []models.PoolingKind
	for name, value := range settings {
		if strings.HasPrefix(name, "pooling_mode") && string(value) != "false" {
			kinds = append(kinds, modes[name+"="+string(value)])
		}
	}
	if len(kinds) != 1 || kinds[0] == "" || string(settings["include_prompt"]) == "false" {
		return errors.New("this pooling is not supported; one of mean, cls and lasttoken is, with the prompt included")
	}
	setPooling(c, kinds[0])
	return nil
}

func readLength(c *models.Conversion, config struct {
	Length *int `json:"max_seq_length"`
}) error {
	if config.Length == nil {
		return nil
	}
	return c.SetSize(key(LengthKey), "max_seq_length", *config.Length, models.MaxCheckpointSize)
}

func readPrompts(c *models.Conversion, config struct {
	Prompts map[string]string `json:"prompts"`
	Default string            `json:"default_prompt_name"`
}) error {
	p := config.Prompts
	c.Metadata.Set(key(queryKey), gguf.ValueOf(cmp.Or(p["query"], p[config.Default])))
	c.Metadata.Set(key(documentKey), gguf.ValueOf(cmp.Or(p["document"], p["passage"], p["corpus"], p[config.Default])))
	return nil
}
