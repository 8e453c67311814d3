// Command _gen writes package asm: every kernel, for every instruction set, from one description.
package main

import (
	"flag"
	"fmt"
	goformat "go/format"
	"log"
	"os"
	"path/filepath"
	"strings"
)

func main() {
	out := flag.String("out", "../asm", "folder to write to")
	flag.Parse()
	for name, text := range generate() {
		if err := os.WriteFile(filepath.Join(*out, name), []byte(text), 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

// generate returns the files of package asm by name.
func generate() map[string]string {
	files, written := map[string]string{}, map[string]string{}
	for _, m := range machines {
		s := &kernelSet{machine: m, files: map[string]*assembly{}, written: written}
		s.addMatmuls()
		s.addOthers()
		s.addSquares()
		s.addEncoders()
		s.addSignals()
		s.addPanels()
		s.addLayouts()
		s.addTraining()
		s.addPeaks()
		prefix := strings.ToLower(m.name)
		for name, a := range s.files {
			files[fmt.Sprintf("%s_%s_%s.s", prefix, name, m.goarch)] = a.String()
		}
		files[fmt.Sprintf("%s_%s.go", prefix, m.goarch)] = s.bindings()

		pause := &assembly{}
		pause.add(&program{machine: m, name: "Pause", code: []instruction{{op: opPause}}})
		files["pause_"+m.goarch+".s"] = pause.String()
	}
	return files
}

// A kernelSet collects one machine's assembly, and the Go that declares it and fills its asm.Table.
type kernelSet struct {
	*machine
	files               map[string]*assembly
	declarations, table strings.Builder
	written             map[string]string // the name of each kernel so far, of any machine, by its text
}

// add generates a kernel into a file and returns its Go name. One that an earlier machine has already is shared.
func (s *kernelSet) add(file, name string, generate func(*program)) string {
	p := &program{machine: s.machine, name: strings.ToLower(s.name) + strings.ReplaceAll(name, "_", "")}
	generate(p)
	p.allocate()
	alone := &assembly{}
	alone.add(p)
	text := name + strings.Replace(alone.String(), p.name, "", 1)
	if twin := s.written[s.goarch+text]; twin != "" {
		return twin
	}
	if s.written[s.goarch+text] = p.name; s.files[file] == nil {
		s.files[file] = &assembly{}
	}
	s.files[file].add(p)

	var params []string
	returns := ""
	for _, param := range p.params {
		if param.name == result {
			returns = param.goType
		} else {
			params = append(params, param.name+" "+param.goType)
		}
	}
	fmt.Fprintf(&s.declarations, "\n//go:noescape\nfunc %s(%s) %s\n", p.name, strings.Join(params, ", "), returns)
	return p.name
}

func (s *kernelSet) entry(field, value string) { fmt.Fprintf(&s.table, "%s: %s,\n", field, value) }

func (s *kernelSet) addMatmuls() {
	quantizers := map[string]string{}
	s.table.WriteString("Matmuls: []Matmul{\n")
	for _, f := range formats {
		name := fmt.Sprintf("Quantize%d", f.groupValues)
		if f.hasOffset {
			name += "Offset"
		}
		if f.codeBits == 0 {
			quantizers[name] = "nil"
		} else if quantizers[name] == "" {
			quantizers[name] = s.add("quantize", name, func(p *program) { generateQuantize(p, f.groupValues, f.hasOffset) })
		}
		tile := s.add(strings.ToLower(f.name), "Matmul"+f.name, func(p *program) { generateMatmul(p, f) })
		fmt.Fprintf(&s.table, "{%q, %d, %s, %s},\n", f.name, s.bias(f), quantizers[name], tile)
	}
	s.table.WriteString("},\n")
}

func (s *kernelSet) addOthers() {
	var names []string
	for _, m := range mappings {
		names = append(names, s.add("elementwise", m.name, func(p *program) { generateMapping(p, m) }))
	}
	s.entry("Mappings", "[]Mapping{"+strings.Join(names, ", ")+"}")
	for _, k := range []struct {
		file, name string
		generate   func(*program)
	}{
		{"elementwise", "Affine", generateAffine},
		{"elementwise", "Blend", generateBlend},
		{"elementwise", "Rotate", generateRotate},
		{"elementwise", "RotateHalves", generateRotateHalves},
		{"attention", "DeltaStep", generateDeltaStep},
		{"elementwise", "ToHalves", generateToHalves},
		{"attention", "RoundByLength", func(p *program) { generateRoundRows(p, true) }},
		{"attention", "RoundByLargest", func(p *program) { generateRoundRows(p, false) }},
		{"attention", "Interleave", generateInterleave},
		{"attention", "Weigh", generateWeigh},
		{"reduce", "Sum", generateSum},
		{"reduce", "Max", generateMax},
		{"reduce", "SumSquares", generateSumSquares},
		{"reduce", "Exp", func(p *program) { generateExp(p, true) }},
		{"reduce", "SumExp", func(p *program) { generateExp(p, false) }},
		{"reduce", "SkipBelow", generateSkipBelow},
	} {
		s.entry(k.name, s.add(k.file, k.name, k.generate))
	}
}

func (s *kernelSet) bindings() string {
	source := fmt.Sprintf("%spackage asm\n\n// %s is the kernels of that instruction set.\nvar %[2]s = Table{\nLanes: %d,\nTileRows: %d,\nWideColumns: %d,\n%s}\n%s",
		generatedHeader, s.name, s.lanes(), s.tileRows(), s.columnVectors*s.lanes(), &s.table, &s.declarations)
	formatted, err := goformat.Source([]byte(source))
	if err != nil {
		log.Fatal(err)
	}
	return string(formatted)
}
