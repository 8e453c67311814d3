package main

import (
	"encoding/binary"
	"encoding/hex"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

func TestCommittedFilesAreCurrent(t *testing.T) {
	files := generate()
	for name, want := range files {
		if got, err := os.ReadFile(filepath.Join("../asm", name)); err != nil || string(got) != want {
			t.Errorf("%s is out of date: run go generate ./internal/kernel", name)
		}
	}
	committed, _ := filepath.Glob("../asm/*.s")
	for _, path := range committed {
		if files[filepath.Base(path)] == "" {
			t.Errorf("%s is not generated", path)
		}
	}
}

// An AVX-512 register or suffix would pass every test on an AVX-512 CPU, and fault on others.
func TestAVX2UsesNothingWider(t *testing.T) {
	wider := regexp.MustCompile(`\b(Z\d+|K\d|[XY](1[6-9]|[23]\d)|BCST|VPDP....|VPTERNLOG.|VPROL.|VPMOV[DQW][BWD]|V\w+32X\d|VP(AND|OR|XOR)[DQ])\b`)
	for name, text := range generate() {
		if found := wider.FindString(text); strings.HasPrefix(name, "avx") && !strings.HasPrefix(name, "avx512") && found != "" {
			t.Errorf("%s uses %s", name, found)
		}
		if strings.HasPrefix(name, "avx2") && strings.Contains(text, "{vex}") {
			t.Errorf("%s uses AVX-VNNI", name)
		}
	}
}

func TestARM64WordsAreWhatTheirCommentsSay(t *testing.T) {
	checkEncodings(t, "aarch64-linux-gnu-objdump", "aarch64", `WORD \$0x(\w+)() // (.*)`)
}

func TestVEXBytesAreWhatTheirCommentsSay(t *testing.T) {
	checkEncodings(t, "x86_64-linux-gnu-objdump", "i386:x86-64", `LONG \$0x(\w+); BYTE \$0x(\w+) // (.*)`)
}

// checkEncodings disassembles what the pattern finds: a word, perhaps one more byte, and their comment.
func checkEncodings(t *testing.T, tool, architecture, pattern string) {
	objdump, err := exec.LookPath(tool)
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	var code []byte
	var comments []string
	for _, text := range generate() {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			word, _ := strconv.ParseUint(match[1], 16, 32)
			rest, _ := hex.DecodeString(match[2])
			code, comments = append(binary.LittleEndian.AppendUint32(code, uint32(word)), rest...), append(comments, match[3])
		}
	}
	path := filepath.Join(t.TempDir(), "code")
	if err := os.WriteFile(path, code, 0o644); err != nil {
		t.Fatal(err)
	}
	listing, err := exec.Command(objdump, "-D", "-b", "binary", "--no-show-raw-insn", "-m", architecture, path).Output()
	lines := regexp.MustCompile(`(?m)^ *\w+:\t(.*)$`).FindAllStringSubmatch(string(listing), -1)
	if err != nil || len(lines) != len(comments) || len(lines) == 0 {
		t.Fatalf("objdump gave %d of %d instructions, %v", len(lines), len(comments), err)
	}
	for i, line := range lines {
		if got := strings.Join(strings.Fields(line[1]), " "); got != comments[i] {
			t.Fatalf("%q is really %q", comments[i], got)
		}
	}
}
