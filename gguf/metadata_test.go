package gguf_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/godwit/godwit/gguf"
)

func setBoth[T gguf.Scalar](meta *gguf.Metadata, x T) {
	var zero T
	name := fmt.Sprintf("%T", x)
	meta.Set(name, gguf.ValueOf(x))
	meta.Set(name+"s", gguf.ArrayOf([]T{x, zero}))
}

// sampleMetadata is what testdata/record.py puts in values.gguf.
func sampleMetadata() *gguf.Metadata {
	meta := new(gguf.Metadata)
	meta.Set("general.architecture", gguf.ValueOf("test"))
	setBoth(meta, uint8(200))
	setBoth(meta, int8(-100))
	setBoth(meta, uint16(60000))
	setBoth(meta, int16(-30000))
	setBoth(meta, uint32(4000000000))
	setBoth(meta, int32(-2000000000))
	setBoth(meta, uint64(math.MaxUint64))
	setBoth(meta, int64(-1<<62))
	setBoth(meta, float32(0.1))
	setBoth(meta, 0.1)
	setBoth(meta, true)
	setBoth(meta, "naïve\x00")
	return meta
}

func result[T any](x T, err error) string {
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(x)
}

func TestGetters(t *testing.T) {
	file := open(t, "testdata/values.gguf")
	meta := file.Metadata
	if err := file.Close(); err != nil { // the metadata must outlive the mapping
		t.Fatal(err)
	}
	for _, c := range [][2]string{
		{result(meta.Int("uint8")), "200"},
		{result(meta.Int("int8")), "-100"},
		{result(meta.Int("uint16")), "60000"},
		{result(meta.Int("int16")), "-30000"},
		{result(meta.Int("uint32")), "4000000000"},
		{result(meta.Int("int32")), "-2000000000"},
		{result(meta.Int("int64")), "-4611686018427387904"},
		{result(meta.Float("float32")), "0.10000000149011612"},
		{result(meta.Float("float64")), "0.1"},
		{result(meta.Float("int8")), "-100"},
		{result(meta.Float("uint64")), "1.8446744073709552e+19"},
		{result(meta.Bool("bool")), "true"},
		{result(meta.String("string")), "naïve\x00"},
		{result(meta.Strings("strings")), "[naïve\x00 ]"},
		{result(meta.Ints("int16s")), "[-30000 0]"},
		{result(meta.Floats("float64s")), "[0.1 0]"},
		{result(meta.Bools("bools")), "[true false]"},
		{result(meta.Int("uint64")), "metadata key uint64 is 18446744073709551615, which doesn't fit an int64"},
		{result(meta.Ints("uint32s")), "metadata key uint32s: element 0 doesn't fit an int32"},
		{result(meta.Ints("uint64s")), "metadata key uint64s: element 0 doesn't fit an int32"},
		{result(meta.Int("float32")), "metadata key float32 has type float32, want an integer"},
		{result(meta.Int("int8s")), "metadata key int8s has type []int8, want an integer"},
		{result(meta.Bool("uint8")), "metadata key uint8 has type uint8, want a bool"},
		{result(meta.Strings("string")), "metadata key string has type string, want an array of strings"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
	if _, err := meta.String("absent"); !errors.Is(err, gguf.ErrNoKey) {
		t.Errorf("an absent key gave %v", err)
	}
}

func TestValueString(t *testing.T) {
	meta := sampleMetadata()
	for key, want := range map[string]string{
		"int8": "-100", "float32": "0.1", "bool": "true", "string": `"naïve\x00"`, "strings": "[2]string",
	} {
		if v, _ := meta.Get(key); v.String() != want {
			t.Errorf("%s is %s, want %s", key, v, want)
		}
	}
}

func TestSetKeepsOrder(t *testing.T) {
	var meta gguf.Metadata
	for i, key := range []string{"b", "a", "b"} {
		meta.Set(key, gguf.ValueOf(int32(i)))
	}
	if b, _ := meta.Int("b"); b != 2 || !slices.Equal(meta.Keys(), []string{"b", "a"}) {
		t.Errorf("got keys %v and b = %d", meta.Keys(), b)
	}
}
