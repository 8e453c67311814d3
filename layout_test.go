package godwit_test

import (
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/godwit/godwit/internal/testenv"
)

const module = "github.com/godwit/godwit"

// listPackages returns a field of go list for each package.
func listPackages(t *testing.T, field string, flags ...string) map[string]string {
	out, err := exec.Command("go", slices.Concat([]string{"list", "-f", "{{.ImportPath}} {{" + field + "}}"}, flags, []string{"./..."})...).Output()
	check(t, err)
	fields := map[string]string{}
	for line := range strings.Lines(string(out)) {
		path, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		fields[path] = value
	}
	return fields
}

// layers are in the order of docs/architecture.md. The longest match counts, and "." is package godwit.
var layers = [][]string{
	{"cmd", "examples", "scripts"}, {"internal/cli"}, {"server", "quantize", "finetune"}, {"."}, {"internal"},
	{"models", "tokenizer", "sampler"}, {"compute"}, {"internal/source"}, {"gguf"}, {"quant"}, {"internal/kernel", "internal/pool"},
	{"internal/atomicfile", "internal/fault", "internal/filekind", "internal/shape"},
}

func layerOf(path string) int {
	for name := strings.Replace(path, module, ".", 1); ; name = name[:strings.LastIndex(name, "/")] {
		if strings.HasPrefix(name, "./internal/spectrum") {
			return layerOf(module + "/quant") // plain arithmetic, which audio and the mel frames share
		}
		if i := slices.IndexFunc(layers, func(names []string) bool { return slices.Contains(names, strings.TrimPrefix(name, "./")) }); i >= 0 {
			return i
		}
	}
}

func TestImportsPointDown(t *testing.T) {
	backend, checked := regexp.MustCompile(`/compute/(cpu|vulkan|split)$`), 0
	for path, imports := range listPackages(t, `join .Imports " "`) {
		for imported := range strings.FieldsSeq(imports) {
			if !strings.HasPrefix(imported, module) {
				continue
			}
			if checked++; layerOf(imported) < layerOf(path) || strings.Contains(path, "/models") && backend.MatchString(imported) {
				t.Errorf("%s imports %s", path, imported)
			}
		}
	}
	if checked == 0 {
		t.Error("no import was seen")
	}
}

// surroundings are what a snippet may take as given.
const surroundings = `package snippet
import ("context"; "fmt"; "io"; "log"; "net/http"; "os"; "@"; "@/compute"; "@/compute/cpu"; "@/compute/optim"; "@/finetune"; "@/quantize"; "@/server")
var (ctx context.Context; model *godwit.Model; audio, file io.Reader; w io.Writer; question, text string; texts []string; segment godwit.Segment; err error)
func _() error {
`

func TestTheDocsGoCompiles(t *testing.T) {
	archives, files := listPackages(t, ".Export", "-export", "-deps"), token.NewFileSet()
	config := types.Config{Importer: importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) { return os.Open(archives[path]) })}
	for _, snippet := range testenv.Snippets(t, "go") {
		imports := regexp.MustCompile(`(?m)^import .*`)
		source := strings.Replace(strings.ReplaceAll(surroundings, `"@`, `"`+module), "\nvar", "\n"+strings.Join(imports.FindAllString(snippet, -1), "\n")+"\nvar", 1)
		file, err := parser.ParseFile(files, "snippet", source+imports.ReplaceAllString(snippet, "")+"\nreturn nil\n}", 0)
		check(t, err)
		config.Error = func(err error) {
			if !strings.Contains(err.Error(), "and not used") {
				t.Errorf("%v, in:\n%s", err, snippet)
			}
		}
		_, _ = config.Check("snippet", files, []*ast.File{file}, nil)
	}
}
