package gguf

import (
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"unsafe"
)

// valueType is the id of a metadata type in the file.
type valueType uint32

const (
	typeUint8 valueType = iota
	typeInt8
	typeUint16
	typeInt16
	typeUint32
	typeInt32
	typeFloat32
	typeBool
	typeString
	typeArray
	typeUint64
	typeInt64
	typeFloat64
)

var valueTypes = [...]struct {
	name string
	size int // for a string or an array, of what comes before its content
}{
	typeUint8: {"uint8", 1}, typeInt8: {"int8", 1},
	typeUint16: {"uint16", 2}, typeInt16: {"int16", 2},
	typeUint32: {"uint32", 4}, typeInt32: {"int32", 4},
	typeUint64: {"uint64", 8}, typeInt64: {"int64", 8},
	typeFloat32: {"float32", 4}, typeFloat64: {"float64", 8},
	typeBool: {"bool", 1}, typeString: {"string", 8}, typeArray: {"array", 12},
}

func (t valueType) isNumber() bool  { return t != typeBool && t != typeString && t != typeArray }
func (t valueType) isFloat() bool   { return t == typeFloat32 || t == typeFloat64 }
func (t valueType) isInteger() bool { return t.isNumber() && !t.isFloat() }
func (t valueType) isSigned() bool {
	return t == typeInt8 || t == typeInt16 || t == typeInt32 || t == typeInt64
}

// Scalar lists the Go types that a [Value] can be made of.
type Scalar interface {
	uint8 | int8 | uint16 | int16 | uint32 | int32 | uint64 | int64 | float32 | float64 | bool | string
}

// A Value is one metadata value: a scalar or an array. It is immutable, and == compares type and content.
// The zero Value is an empty array of uint8. An array of arrays can be copied to another file, but has no getter.
type Value struct {
	elem   valueType
	scalar bool
	count  int
	data   string // the elements as the file stores them, so that reading is one copy
}

// ValueOf returns the Value of a scalar.
func ValueOf[T Scalar](x T) Value {
	v := ArrayOf([]T{x})
	v.scalar = true
	return v
}

// ArrayOf returns the Value of an array, with a copy of the elements.
func ArrayOf[T Scalar](xs []T) Value {
	var data []byte
	if texts, ok := any(xs).([]string); ok {
		size := 8 * len(texts)
		for _, text := range texts {
			size += len(text)
		}
		data = make([]byte, 0, size)
		for _, text := range texts {
			data = appendString(data, text)
		}
	} else {
		data, _ = binary.Append(nil, binary.LittleEndian, xs) // can't fail: the other types have fixed sizes
	}
	var zero T
	v := Value{count: len(xs), data: unsafe.String(unsafe.SliceData(data), len(data))}
	for name := fmt.Sprintf("%T", zero); valueTypes[v.elem].name != name; {
		v.elem++
	}
	return v
}

func appendString(b []byte, s string) []byte {
	return append(binary.LittleEndian.AppendUint64(b, uint64(len(s))), s...)
}

// Type returns the value's type as Go spells it, such as "uint32" or "[]string".
func (v Value) Type() string {
	if v.scalar {
		return valueTypes[v.elem].name
	}
	return "[]" + valueTypes[v.elem].name
}

// Len returns the number of elements: 1 for a scalar.
func (v Value) Len() int { return v.count }

// String formats the value for people: a string is quoted, and an array gives its length and type.
func (v Value) String() string {
	switch {
	case !v.scalar:
		return fmt.Sprintf("[%d]%s", v.count, valueTypes[v.elem].name)
	case v.elem == typeString:
		return strconv.Quote(v.texts()[0])
	case v.elem == typeBool:
		return strconv.FormatBool(v.bits(0) != 0)
	case v.elem.isFloat():
		return strconv.FormatFloat(v.float(0), 'g', -1, 8*valueTypes[v.elem].size)
	case v.elem.isSigned():
		return strconv.FormatInt(int64(v.bits(0)), 10)
	}
	return strconv.FormatUint(v.bits(0), 10)
}

// bits returns element i of a fixed size, with its sign extended.
func (v Value) bits(i int) uint64 {
	size := valueTypes[v.elem].size
	var b [8]byte
	copy(b[:], v.data[i*size:][:size])
	x := binary.LittleEndian.Uint64(b[:])
	if spare := 64 - 8*size; v.elem.isSigned() {
		return uint64(int64(x<<spare) >> spare)
	}
	return x
}

// integer returns element i of an integer type, and whether it fits.
func (v Value) integer(i int) (int64, bool) {
	x := int64(v.bits(i))
	return x, x >= 0 || v.elem.isSigned()
}

// float returns element i of any number type.
func (v Value) float(i int) float64 {
	x := v.bits(i)
	switch {
	case v.elem == typeFloat32:
		return float64(math.Float32frombits(uint32(x)))
	case v.elem == typeFloat64:
		return math.Float64frombits(x)
	case v.elem.isSigned():
		return float64(int64(x))
	}
	return float64(x)
}

// texts returns the elements of a string type. They share v's memory.
func (v Value) texts() []string {
	texts := make([]string, v.count)
	rest := v.data
	for i := range texts {
		end := 8 + binary.LittleEndian.Uint64([]byte(rest[:8]))
		texts[i], rest = rest[8:end], rest[end:]
	}
	return texts
}
