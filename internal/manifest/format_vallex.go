package manifest

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/speechfeed/speechfeed/internal/array"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/index/probe"
	"github.com/speechfeed/speechfeed/internal/job/format"
	"github.com/speechfeed/speechfeed/internal/storage"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

const (
	valleList      = "audio_ann_sum.txt"
	valleArchive   = "audio_sum.hdf5"
	valleCodebooks = 8
	maxVallePhones = 1 << 16
)

// vallePhones is VALL-E X's phone table. Its last symbol, a space, is written _ like its first.
var vallePhones = []rune("_,.!?-~…NQabdefghijklmnopstuvwxyzɑæʃʑçɯɪɔɛɹðəɫɥɸʊɾʒθβŋɦ⁼ʰ`^#*=ˈˌ→↓↑_")

var valleXSupport = formatSupport{
	newReader:  func(options any) reader { return &valleX{ValleX: options.(*format.ValleX)} },
	recognises: func(head fileHead) bool { return holdsFile(head.members, valleList) },
}

// valleX reads [format.ValleX].
type valleX struct {
	*format.ValleX

	path    string
	file    storage.File
	archive *array.HDF5
}

func (v *valleX) read(s *scan) (err error) {
	v.path = pathname.Resolve(s.path, valleArchive)
	if v.file, err = s.open(v.path); err != nil {
		return err
	}
	// Tasks go on reading the file after read returns, until the index is built.
	context.AfterFunc(s.ctx, func() { v.file.Close() })
	if v.archive, err = array.OpenHDF5(v.file, v.file.Info().Size); err != nil {
		return fmt.Errorf("%s: %w", v.path, err)
	}
	list := pathname.Resolve(s.path, valleList)
	s.listedIn(list)
	return s.parseLines(list, v.parse)
}

func (v *valleX) parse(t *task, number int, line string) error {
	columns := strings.SplitN(line, "|", 5)
	if len(columns) < 4 {
		return fmt.Errorf("the line has %d columns, but must be KEY|SECONDS|LANGUAGE|TEXT|", len(columns))
	}
	key, declared, language, text := strings.TrimSpace(columns[0]), strings.TrimSpace(columns[1]), strings.TrimSpace(columns[2]), columns[3]
	seconds, err := strconv.ParseFloat(declared, 64)
	if err != nil || math.IsNaN(seconds) {
		return fmt.Errorf("SECONDS is %.40q, but must be a number, such as 1.5", declared)
	}
	row := catalog.Row{}
	row.SetText("seconds", declared)
	if 0 <= seconds && seconds <= v.MaxSeconds {
		if v.Languages != nil && !slices.Contains(v.Languages, language) {
			return fmt.Errorf("unknown language %.40q: use one of %s", language, strings.Join(v.Languages, ", "))
		}
		if err := v.findArrays(&row, key, text); err != nil {
			return fmt.Errorf("%s: %w", v.path, err)
		}
		row.SetText(textColumn, text)
		row.SetText("language", language)
	}
	t.emit(number, key, func(emitted *catalog.Row) error {
		emitted.Cells = row.Cells
		return nil
	})
	return nil
}

func (v *valleX) findArrays(row *catalog.Row, key, text string) error {
	codes, err := v.archive.Find(key + "/audio")
	switch {
	case err != nil:
		return err
	case codes.Rows != valleCodebooks:
		return fmt.Errorf("%s/audio has the shape [%d, %d]: store the codes as [%d, frames]", key, codes.Rows, codes.Columns, valleCodebooks)
	case codes.Columns > 0 && !codes.Encoding.Integer():
		return fmt.Errorf("%s/audio holds floats: store the codes as integers", key)
	}
	phones, err := v.phones(key + "/text")
	if phones == "" {
		phones = text
	}
	row.SetSource("codes", catalog.Integers, probe.Array(v.file, v.path, codes.Transposed()))
	row.SetText(phonesColumn, phones)
	return err
}

// phones spells a dataset of indices. The catalog holds the result, as the number of tokens must be known without reading.
func (v *valleX) phones(dataset string) (string, error) {
	ref, err := v.archive.Find(dataset)
	if err != nil {
		return "", err
	}
	if ref.Rows*ref.Columns > maxVallePhones {
		return "", fmt.Errorf("%s is over the limit of %d phones", dataset, maxVallePhones)
	}
	indices := make([]int64, ref.Rows*ref.Columns)
	if err := new(array.Reader).Ints(v.file, ref, 0, indices); err != nil {
		return "", fmt.Errorf("%s: %w", dataset, err)
	}
	var spelt strings.Builder
	for _, index := range indices {
		if index < 0 || index >= int64(len(vallePhones)) {
			return "", fmt.Errorf("%s holds the index %d, but the phone table goes from 0 to %d", dataset, index, len(vallePhones)-1)
		}
		spelt.WriteRune(vallePhones[index])
	}
	return spelt.String(), nil
}
