package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

// A Hugging Face dataset keeps its splits in folders of their own, or tells them apart by the names of
// its files. Either may lie in a folder named data. Several splits are never read as one, lest test data be trained on.

const (
	splitOption = "split"
	dataFolder  = "data"
)

var (
	letters    = regexp.MustCompile(`[a-z]+`)
	splitNames = strings.Fields("train training test testing dev devel development val valid validation eval evaluation validated invalidated")
	// formatsWithSplits also has "", for an entry that names no format.
	formatsWithSplits = []string{"", arrowFormat, audioFolderFormat, parquetFormat}
)

// folderOfSplit returns the folder that brings a scan nearer to the split that data names, and the entry as it applies there. It returns "" if there is none.
func (s *scan) folderOfSplit(data job.Data) (folder string, _ job.Data, err error) {
	var split string
	if !slices.Contains(formatsWithSplits, data.Format) || strict.Decode(data.Options[splitOption], &split) != nil || split == "" {
		return "", data, nil
	}
	if info, err := s.indexer.Stat(s.ctx, s.path); err != nil || !info.Folder {
		return "", data, cmp.Or(err, errNoSplits(s.path))
	}
	switch members, err := s.list(s.path); {
	case err != nil, metadataAmong(members) != nil:
		return "", data, err
	case holdsFolder(members, split):
		data.Options = maps.Clone(data.Options)
		delete(data.Options, splitOption)
		return pathname.Resolve(s.path, split), data, nil
	case holdsFolder(members, dataFolder):
		return pathname.Resolve(s.path, dataFolder), data, nil
	default:
		return "", data, nil
	}
}

// splitFolders lists the folders in s.path, or in its data folder, that are named as splits are. The paths are relative.
func (s *scan) splitFolders() (folders []string, err error) {
	names, err := s.subfolders(s.path)
	if slices.Contains(names, dataFolder) {
		var inner []string
		inner, err = s.subfolders(pathname.Resolve(s.path, dataFolder))
		for _, name := range inner {
			names = append(names, dataFolder+"/"+name)
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return !slices.Contains(splitNames, strings.ToLower(path.Base(name))) }), err
}

// filesOfSplit lists the files in s.path that are tables and belong to a split. If that is "", all must be of one.
func (s *scan) filesOfSplit(split, extension string, isTable func(name string) bool) (paths []string, err error) {
	members, err := s.list(s.path)
	if err != nil {
		return nil, err
	}
	var exact, loose, found []string
	for _, member := range members {
		if name := member.Name; isTable(name) && !strings.HasPrefix(name, ".") {
			if split == "" || slices.Contains(strings.Split(stemOf(name), "-"), split) {
				exact = append(exact, name)
			}
			words := strings.Fields(splitOf(name))
			if slices.Contains(words, split) {
				loose = append(loose, name)
			}
			found = append(found, words[max(0, len(words)-1):]...)
		}
	}
	if exact == nil {
		exact = loose
	}
	switch {
	case exact == nil && split != "" && found != nil:
		return nil, errChooseSplit(s.path, split, slices.Compact(slices.Sorted(slices.Values(found))))
	case exact == nil:
		return nil, fmt.Errorf("%s holds no file that ends in .%s", s.path, extension)
	}
	for _, name := range exact {
		if splitOf(name) != splitOf(exact[0]) {
			return nil, fmt.Errorf("%s holds more than one split, such as %s and %s: name one, as with split: train, or pick it with a pattern, such as train-*.%s",
				s.path, exact[0], name, extension)
		}
		paths = append(paths, pathname.Resolve(s.path, name))
	}
	return paths, nil
}

// splitOf returns what the files of one split share: the start of a name such as
// train-00001-of-00008.parquet or train1.parquet, and each word that names a split, as in cv-test-0.parquet.
func splitOf(name string) string {
	split, _, _ := strings.Cut(stemOf(name), "-")
	split = strings.TrimRight(split, "0123456789.")
	for _, word := range letters.FindAllString(strings.ToLower(name), -1) {
		if slices.Contains(splitNames, word) {
			split += " " + word
		}
	}
	return split
}

// errChooseSplit is for a dataset of which the job names no split, or one that is not among those that it has.
func errChooseSplit(dataset, named string, splits []string) error {
	switch {
	case len(splits) == 0:
		return errNoSplits(dataset)
	case named == "":
		return fmt.Errorf("%s holds more than one split, %s: name one, as with split: %s", dataset, strings.Join(splits, ", "), splits[0])
	case slices.Contains(splits, named):
		return fmt.Errorf("%s lacks the files of its split %s: copy it again", dataset, named)
	default:
		return fmt.Errorf("%s: %w", dataset, strict.Unknown("split", named, splits))
	}
}

func errNoSplits(dataset string) error {
	return fmt.Errorf("%s is not divided into splits: remove the key split, or name the folder above it", dataset)
}
