package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/speechfeed/speechfeed/internal/catalog"
	"github.com/speechfeed/speechfeed/internal/storage"
)

const nemoPath = "audio_filepath"

// NeMo's tarring script lists a second segment of a.wav as a-sub1.wav.
var nemoSegmentSuffix = regexp.MustCompile(`-sub\d+(\.[^.]*)?$`)

func init() {
	register("nemo", format{
		defaults:   func() reader { return new(nemo) },
		recognises: func(g glimpse) bool { return g.hasKey(nemoPath) },
	})
}

// nemo is NeMo's JSON lines. A row with a `shard_id` lies in that tar.
type nemo struct {
	// Tars is a pattern for the tar files, in the order of their ids. The default is `audio_ID.tar` beside the manifest, or above
	// `sharded_manifests`.
	Tars string `yaml:"tars"`
	// Text names the field that holds the transcript. The default is `text`.
	Text string `yaml:"text"`
}

type nemoScan struct {
	*nemo
	base  string
	tars  []string
	index *tarIndex
}

func (r *nemo) read(s *scan) (err error) {
	n := &nemoScan{nemo: r, index: s.indexTars(func(name string) string { return name })}
	if r.Tars != "" {
		if n.tars, err = s.expand(r.Tars); err != nil {
			return err
		}
	}
	first, err := s.firstLine(s.path)
	if err != nil {
		return err
	}
	n.base = s.baseOf(recordOf(first)[nemoPath])
	return s.parseLines(s.path, n.parse)
}

func (n *nemoScan) parse(t *task, number int, line string) error {
	var fields record
	if err := json.Unmarshal([]byte(line), &fields); err != nil || fields[nemoPath] == "" {
		return fmt.Errorf(`%w: each line must be a JSON object such as {"audio_filepath": "a.wav", "text": "hello"}`,
			cmp.Or(err, errors.New("audio_filepath is missing")))
	}
	if !slices.Contains([]string{"", "0", "false"}, fields["_skipme"]) {
		t.scan.note("%s: passed over the rows that set _skipme", t.scan.path)
		return nil
	}
	p, err := fields.partOf("offset", "", "duration", "channel_selector")
	if err != nil {
		return err
	}
	t.emit(number, p.keyOf(fields[nemoPath]), func(row *catalog.Row) error {
		err := n.setAudio(t, row, fields, p)
		fields.give(row, textColumn, cmp.Or(n.Text, "text"))
		fields.give(row, speakerColumn, "speaker")
		t.scan.passOn(row, fields)
		return err
	})
	return nil
}

func (n *nemoScan) setAudio(t *task, row *catalog.Row, fields record, p part) error {
	name := fields[nemoPath]
	shard, tarred := fields["shard_id"]
	if !tarred && n.tars == nil {
		return t.setAudio(row, storage.Resolve(n.base, name), p)
	}
	id, err := strconv.Atoi(strings.TrimSpace(shard))
	if err != nil || id < 0 || n.tars != nil && id >= len(n.tars) {
		return fmt.Errorf("shard_id is %q, but must be the position of one of the tars, from 0", shard)
	}
	tar := t.scan.beside(fmt.Sprintf("audio_%d.tar", id))
	if n.tars != nil {
		tar = n.tars[id]
	} else if path.Base(path.Dir(t.scan.path)) == "sharded_manifests" {
		tar = t.scan.beside(fmt.Sprintf("../audio_%d.tar", id))
	}
	whole, err := n.index.audio(tar, name, nemoSegmentSuffix.ReplaceAllString(name, "$1"))
	if err != nil {
		return err
	}
	// Of the rows that share a member, the one at its start need not have an offset.
	p.cut = p.cut || p.seconds+roundingSeconds < float64(whole.Length)/float64(whole.Rate)
	return t.setPart(row, whole, p)
}
