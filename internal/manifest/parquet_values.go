package manifest

import (
	"encoding/binary"
	"fmt"
	"math/big"
	"slices"
	"strconv"

	"github.com/parquet-go/parquet-go"
	parquetformat "github.com/parquet-go/parquet-go/format"

	"github.com/speechfeed/speechfeed/internal/array"
)

// A parquetCell writes one column of one row as JSON, whatever lists and structs it is made of.
//
// Parquet stores only the leaves. Each value has a definition level, which counts the optional and repeated
// nodes above it that are there, and a repetition level, which says in which list it starts a new item.
type parquetCell struct {
	text []byte
	// embed, if set, takes the bytes of a file, and returns the text that stands for them.
	embed func(column int, content []byte) string
}

// A parquetLevel has the levels of a node that is there.
type parquetLevel struct{ definition, repetition int }

// write appends a node, given the values of each of its leaves. A struct leaves its null members out.
func (c *parquetCell) write(node parquet.Node, leaves [][]parquet.Value, at parquetLevel) {
	if !node.Required() {
		at.definition++
	}
	isThere := leaves[0][0].DefinitionLevel() >= at.definition
	switch {
	case node.Repeated():
		c.writeList(node, leaves, at, isThere)
	case isThere:
		c.writeItem(node, leaves, at)
	default:
		c.text = append(c.text, "null"...)
	}
}

func (c *parquetCell) writeList(node parquet.Node, leaves [][]parquet.Value, at parquetLevel, hasItems bool) {
	at.repetition++
	if c.embed != nil && hasItems && holdsOneByte(elementOf(node)) {
		content := make([]byte, len(leaves[0]))
		for i, value := range leaves[0] {
			content[i] = byte(value.Int32())
		}
		c.text = appendJSONString(c.text, c.embed(leaves[0][0].Column(), content))
		return
	}
	c.text = append(c.text, '[')
	rest, item := slices.Clone(leaves), make([][]parquet.Value, len(leaves))
	for hasItems {
		c.text = appendJSONComma(c.text)
		for i, values := range rest {
			end := 1
			for end < len(values) && values[end].RepetitionLevel() > at.repetition {
				end++
			}
			item[i], rest[i] = values[:end], values[end:]
		}
		if element := elementOf(node); element != node {
			c.write(element, item, at)
		} else {
			c.writeItem(node, item, at)
		}
		hasItems = len(rest[0]) > 0
	}
	c.text = append(c.text, ']')
}

// writeItem appends a node that is there, once.
func (c *parquetCell) writeItem(node parquet.Node, leaves [][]parquet.Value, at parquetLevel) {
	if node.Leaf() {
		c.writeValue(node, leaves[0][0])
		return
	}
	if isParquetList(node) {
		c.write(node.Fields()[0], leaves, at)
		return
	}
	c.text = append(c.text, '{')
	for _, field := range node.Fields() {
		before, count := len(c.text), countLeaves(field)
		c.text = append(appendJSONString(appendJSONComma(c.text), field.Name()), ':')
		start := len(c.text)
		c.write(field, leaves[:count], at)
		if string(c.text[start:]) == "null" {
			c.text = c.text[:before]
		}
		leaves = leaves[count:]
	}
	c.text = append(c.text, '}')
}

func (c *parquetCell) writeValue(node parquet.Node, value parquet.Value) {
	switch kind := value.Kind(); {
	case c.embed != nil && holdsRawBytes(node):
		c.text = appendJSONString(c.text, c.embed(value.Column(), slices.Clone(value.ByteArray())))
	case kind == parquet.ByteArray, kind == parquet.Int96, kind == parquet.FixedLenByteArray:
		c.text = appendJSONString(c.text, parquetText(node, value))
	default:
		c.text = appendJSONNumber(c.text, parquetText(node, value))
	}
}

// isParquetList reports whether a group only wraps a repeated node.
func isParquetList(node parquet.Node) bool {
	return !node.Leaf() && len(node.Fields()) == 1 && node.Fields()[0].Repeated()
}

// elementOf returns the node of a repeated one's items. That is its only field, or in old files the node itself.
func elementOf(repeated parquet.Node) parquet.Node {
	if field, named := repeated.(parquet.Field); named && !repeated.Leaf() && len(repeated.Fields()) == 1 && (field.Name() == "list" || field.Name() == "bag") {
		return repeated.Fields()[0]
	}
	return repeated
}

func countLeaves(node parquet.Node) (count int) {
	if node.Leaf() {
		return 1
	}
	for _, field := range node.Fields() {
		count += countLeaves(field)
	}
	return count
}

func holdsRawBytes(node parquet.Node) bool {
	return node.Leaf() && node.Type().Kind() == parquet.ByteArray && node.Type().LogicalType() == nil
}

func holdsOneByte(node parquet.Node) bool {
	integer, isInteger := logicalTypeOf(node).(*parquetformat.IntType)
	return isInteger && integer.BitWidth == 8
}

// logicalTypeOf returns nil for a group, and for a leaf that has none.
func logicalTypeOf(node parquet.Node) parquetformat.LogicalTypeValue {
	if !node.Leaf() || node.Type().LogicalType() == nil {
		return nil
	}
	return node.Type().LogicalType().Value
}

// appendLeaves appends the leaves under a node in the order of the file's columns. above describes the node.
func appendLeaves(leaves []tableLeaf, node parquet.Node, above tableLeaf) []tableLeaf {
	if node.Repeated() {
		above.listed = true
		if element := elementOf(node); element != node {
			return appendLeaves(leaves, element, above)
		}
	}
	switch {
	case node.Leaf():
		above.binary = !above.listed && holdsRawBytes(node) || above.listed && holdsOneByte(node)
		return append(leaves, above)
	case isParquetList(node):
		return appendLeaves(leaves, node.Fields()[0], above)
	}
	for _, field := range node.Fields() {
		leaves = appendLeaves(leaves, field, above.member(field.Name()))
	}
	return leaves
}

// parquetText writes a plain value as a record has it.
func parquetText(node parquet.Node, value parquet.Value) string {
	switch logical := logicalTypeOf(node).(type) {
	case *parquetformat.Float16Type:
		return strconv.FormatFloat(float64(array.HalfToFloat(binary.LittleEndian.Uint16(value.ByteArray()))), 'g', -1, 32)
	case *parquetformat.DecimalType:
		return decimalText(value, int(logical.Scale))
	case *parquetformat.IntType:
		if !logical.IsSigned && value.Kind() == parquet.Int32 {
			return strconv.FormatUint(uint64(value.Uint32()), 10)
		}
		if !logical.IsSigned {
			return strconv.FormatUint(value.Uint64(), 10)
		}
	}
	return value.String()
}

// decimalText writes a whole number, which may be stored as big-endian bytes, with its last digits as decimals.
func decimalText(value parquet.Value, decimals int) string {
	whole := new(big.Int)
	if kind := value.Kind(); kind == parquet.Int32 || kind == parquet.Int64 {
		whole.SetString(value.String(), 10)
	} else if stored := value.ByteArray(); whole.SetBytes(stored).Bit(max(0, 8*len(stored)-1)) == 1 {
		whole.Sub(whole, new(big.Int).Lsh(big.NewInt(1), uint(8*len(stored))))
	}
	return fmt.Sprintf("%de%d", whole, -decimals)
}
