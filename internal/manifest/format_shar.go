package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"

	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/job/format"
	"github.com/speechfeed/speechfeed/internal/storage"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

const (
	sharCuts  = "cuts"
	sharAudio = "recording"
)

// sharFile is FIELD.N.jsonl.gz or FIELD.N.tar. A Shar that is not sharded has no N.
var sharFile = regexp.MustCompile(`^([^.]+)(\.\d+)?\.(jsonl|jsonl\.gz|tar)$`)

var sharSupport = formatSupport{
	newReader: func(options any) reader { return shar{options.(*format.Shar)} },
	recognises: func(head fileHead) bool {
		// A folder of audio may well hold a cuts.jsonl.gz too, so without a number it takes a tar as well.
		return slices.ContainsFunc(sharShards(head.members), func(s sharShard) bool {
			return s.lists[sharCuts] != nil && (s.number != "" || s.hasAudio() || holdsFile(head.members, "features.tar"))
		})
	},
}

// shar reads [format.Shar].
type shar struct {
	*format.Shar
}

// A sharShard is the files that have one number.
type sharShard struct {
	// number starts with its dot, or is empty.
	number string
	// lists names the files of JSON lines for each field.
	lists map[string][]string
	// tars lists the fields that have a tar.
	tars []string
}

func (shard sharShard) hasAudio() bool { return slices.Contains(shard.tars, sharAudio) }

// sharShards returns a folder's shards in order of name. Files without a number are a shard only where no cuts have one.
func sharShards(members []storage.Entry) []sharShard {
	byNumber := map[string]sharShard{}
	for _, member := range members {
		name := sharFile.FindStringSubmatch(member.Name)
		if name == nil || member.Folder {
			continue
		}
		field, number, isTar := name[1], name[2], name[3] == "tar"
		shard, known := byNumber[number]
		if !known {
			shard = sharShard{number: number, lists: map[string][]string{}}
		}
		if isTar {
			shard.tars = append(shard.tars, field)
		} else {
			shard.lists[field] = append(shard.lists[field], member.Name)
		}
		byNumber[number] = shard
	}
	shards := slices.SortedFunc(maps.Values(byNumber), func(a, b sharShard) int { return cmp.Compare(a.number, b.number) })
	if slices.ContainsFunc(shards, func(s sharShard) bool { return s.number != "" && s.lists[sharCuts] != nil }) {
		return slices.DeleteFunc(shards, func(s sharShard) bool { return s.number == "" })
	}
	return shards
}

func (r shar) read(s *scan) error {
	members, err := s.list(s.path)
	if err != nil {
		return err
	}
	// The audio's own extension may be any, "original" among them.
	index := s.indexTars(func(name string) string {
		if slices.Contains([]string{"", ".json", ".nodata", ".nometa"}, path.Ext(name)) {
			return ""
		}
		return stemOf(name)
	})
	for _, shard := range sharShards(members) {
		if err := shard.read(s, index, r.CutOptions); err != nil {
			return err
		}
	}
	return nil
}

func (shard sharShard) read(s *scan, index *tarIndex, options format.CutOptions) error {
	tar, lists := pathname.Resolve(s.path, sharAudio+shard.number+".tar"), shard.lists[sharCuts]
	switch {
	case len(lists) > 1:
		return fmt.Errorf("%s holds both %s and %s: remove one", s.path, lists[0], lists[1])
	case lists == nil && shard.hasAudio():
		return fmt.Errorf("%s has no %s%s.jsonl.gz beside it: copy that again, or remove the tar", tar, sharCuts, shard.number)
	case lists == nil:
		return nil
	}
	beside, err := shard.fields(s, options)
	if err != nil {
		return err
	}
	inTar := func(field, id string) (catalog.Source, error) {
		return index.find(pathname.Resolve(s.path, field+shard.number+".tar"), id)
	}
	return s.within(pathname.Resolve(s.path, lists[0]), cutReader{CutOptions: options, beside: beside, inTars: shard.tars, inTar: inTar}.read)
}

// fields reads, by cut, the wanted fields that the shard stores in files of their own.
func (shard sharShard) fields(s *scan, options format.CutOptions) (map[string]record, error) {
	byCut := map[string]record{}
	for _, wanted := range s.wantedFields(cmp.Or(options.Columns.Text, textColumn), cmp.Or(options.Columns.Speaker, speakerColumn), options.ChannelFrom) {
		field := wanted.name
		for _, name := range shard.lists[field] {
			list := pathname.Resolve(s.path, name)
			err := s.lines(list, func(number int, line string) error {
				var entry record
				err := decodeJSON(line, &entry)
				id, named := entry["cut_id"]
				if err != nil || !named {
					return fmt.Errorf(`%s:%d: %w: each line must be such as {"cut_id": "a", %q: "b"}`, list, number, cmp.Or(err, errors.New(`it has no "cut_id"`)), field)
				}
				if value, present := entry[field]; present {
					if byCut[id] == nil {
						byCut[id] = record{}
					}
					byCut[id][field] = value
				}
				return nil
			})
			if err != nil {
				return nil, err
			}
		}
	}
	return byCut, nil
}
