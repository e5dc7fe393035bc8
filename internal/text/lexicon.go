package text

import (
	"fmt"
	"strings"

	"github.com/speechfeed/speechfeed/internal/base/textfile"
)

// maxWordPieces bounds how much a lexicon can lengthen a text.
const maxWordPieces = 256

// A Lexicon gives the pieces of each word, such as its phones or subwords.
type Lexicon map[string][]string

// ReadLexicon reads lines of a word and its pieces, parted by tabs or spaces. A word that is
// listed twice has its last pieces. Errors start with name.
func ReadLexicon(name string, data []byte) (Lexicon, error) {
	lines, err := readLines(name, data)
	if err != nil {
		return nil, err
	}
	lexicon := make(Lexicon, len(lines))
	for i, line := range lines {
		fields := strings.FieldsFunc(strings.TrimLeft(line, textfile.ByteOrderMark), func(r rune) bool { return strings.ContainsRune(blanks, r) })
		switch {
		case len(fields) == 0:
		case len(fields) == 1 || len(fields) > 1+maxWordPieces:
			return nil, fmt.Errorf("%s:%d: %.60q is not a word and 1 to %d pieces, parted by tabs or spaces", name, i+1, line, maxWordPieces)
		default:
			lexicon[fields[0]] = fields[1:]
		}
	}
	if len(lexicon) == 0 {
		return nil, fmt.Errorf("%s lists no words", name)
	}
	return lexicon, nil
}
