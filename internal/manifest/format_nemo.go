package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/index/probe"
	"github.com/speechfeed/speechfeed/internal/job/format"
)

const (
	nemoShard = "shard_id"
	// nemoMemberSlack is how many seconds shorter than its member NeMo lets a row be that is all of it.
	nemoMemberSlack = 0.2
)

var (
	nemoDialect = dialect{
		native:     rolesByName("audio_filepath text speaker offset duration channel_selector"),
		without:    []role{keyRole},
		zeroIsOpen: true, hasShards: true,
	}
	nemoLiteralDialect = dialect{
		native:     rolesByName("audio_filepath text speaker offset duration"),
		without:    []role{keyRole, channelRole},
		zeroIsOpen: true, hasShards: true, ownTimes: true,
	}
	// NeMo's tarring script lists a second segment of a.wav as a-sub1.wav.
	nemoSegmentSuffix  = regexp.MustCompile(`-sub\d+(\.[^.]*)?$`)
	nemoManifestNumber = regexp.MustCompile(`_(\d+)\.json[^/]*$`)
	nemoTarNumber      = regexp.MustCompile(`(\d+)\.(?i:tar|tgz)[^/]*(?:\?.*)?$`)
)

var nemoSupport = formatSupport{
	newReader: func(options any) reader { return &nemo{NeMo: options.(*format.NeMo)} },
	recognises: func(head fileHead) bool {
		return head.hasKey("audio_filepath") || head.hasKey("audio_filename") && !head.hasKey("wav")
	},
}

// nemo reads [format.NeMo].
type nemo struct {
	*format.NeMo
}

// A nemoScan is what the tasks of one manifest share.
type nemoScan struct {
	index *tarIndex
	// tars has the paths that the option stands for, or is nil for the default ones.
	tars []string
	// numbered has the tars by the ids in their names. It is nil unless each has one of its own.
	numbered map[int]string
	// inOrder says that the user has put the tars in order, which a * does not.
	inOrder bool
	literal bool
	// shard stands in for the id of a row that has none. It may be empty.
	shard string
}

func (r *nemo) read(s *scan) (err error) {
	n := &nemoScan{index: s.indexTars(func(name string) string { return name }), inOrder: !strings.Contains(r.Tars, "*"), literal: r.Literal}
	if r.Tars != "" {
		if n.tars, err = s.expand(r.Tars); err != nil {
			return err
		}
		for i, tar := range n.tars {
			n.tars[i] = s.resolve(tar)
		}
		n.numbered, n.shard = tarsByNumber(n.tars), impliedShard(s.path, n.tars)
	}
	options := r.ListOptions
	options.Columns.Text = cmp.Or(options.Columns.Text, r.Text)
	if r.Literal {
		return readJSONLines(s, options, &nemoLiteralDialect, n.emit)
	}
	return readJSONLines(s, options, &nemoDialect, n.emit)
}

// impliedShard returns the id of the only tar, or else the number in the name of a sharded manifest.
func impliedShard(manifest string, tars []string) string {
	if len(tars) == 1 {
		if match := nemoTarNumber.FindStringSubmatch(tars[0]); match != nil {
			return match[1]
		}
		return "0"
	}
	if match := nemoManifestNumber.FindStringSubmatch(manifest); match != nil {
		return match[1]
	}
	return ""
}

func tarsByNumber(tars []string) map[int]string {
	numbered := map[int]string{}
	for _, tar := range tars {
		if match := nemoTarNumber.FindStringSubmatch(tar); match != nil {
			number, _ := strconv.Atoi(match[1]) // One that overflows is no row's id.
			numbered[number] = tar
		}
	}
	if len(numbered) < len(tars) {
		return nil
	}
	return numbered
}

func (n *nemoScan) emit(row *jsonRow, t *task, folder string) error {
	if !slices.Contains([]string{"", "0", "false"}, row.fields["_skipme"]) {
		t.scan.note("%s: passed over the rows that set _skipme", t.scan.path)
		t.passOver("that set _skipme")
		return nil
	}
	if _, tarred := row.fields[nemoShard]; tarred || n.tars != nil {
		n.emitTarred(row, t, folder)
		return nil
	}
	if n.literal && !t.scan.trust.Lengths && row.value(row.fields, startRole) == "" {
		row.layout = row.with(durationRole, nil)
	}
	return row.emitListed(t, folder)
}

func (n *nemoScan) emitTarred(row *jsonRow, t *task, folder string) {
	whole, err := n.member(t.scan, cmp.Or(row.fields[nemoShard], n.shard), row.listed)
	if errors.Is(err, errOtherShard) {
		t.passOver("of shards that are not among the tars")
		return
	}
	slack := roundingSeconds
	if n.literal {
		slack = nemoMemberSlack
	}
	row.emitWith(t, folder, func(times *rowTimes) (catalog.Source, error) {
		switch {
		case err != nil, times.segmentField() != nil:
		case times.statedPart(int(whole.Rate)).seconds+slack < whole.Seconds():
			// Of the rows that share a member, the one at its start need not have an offset.
			times.start = rowTime{field: &field{native: true}}
		case n.literal:
			times.duration = rowTime{}
		}
		return whole, err
	})
}

var errOtherShard = errors.New("its shard is not among the tars")

// member describes the named audio in the tar that has this id.
func (n *nemoScan) member(s *scan, shard, name string) (whole catalog.Source, err error) {
	id, err := strconv.Atoi(strings.TrimSpace(shard))
	tars := n.tarsFor(s, id)
	if err != nil || id < 0 || len(tars) == 0 && n.numbered == nil {
		return whole, fmt.Errorf("%s is %q, but must be the number in the name of one of the tars, or its position from 0", nemoShard, shard)
	}
	var likeliest error
	for _, tar := range tars {
		whole, err = n.index.find(tar, name, nemoSegmentSuffix.ReplaceAllString(name, "$1"))
		if !probe.LeavesOut(err) {
			return whole, err
		}
		likeliest = cmp.Or(likeliest, err)
	}
	if n.numbered != nil && n.numbered[id] == "" && (likeliest == nil || errors.Is(likeliest, errNoMember)) {
		return whole, errOtherShard
	}
	return whole, likeliest
}

// tarsFor lists the tars that an id may stand for, the likelier first.
func (n *nemoScan) tarsFor(s *scan, id int) (tars []string) {
	if n.tars == nil {
		name := fmt.Sprintf("audio_%d.tar", id)
		if path.Base(s.beside(".")) == "sharded_manifests" {
			name = "../" + name
		}
		return []string{s.beside(name)}
	}
	named, isNamed := n.numbered[id]
	if isNamed {
		tars = append(tars, named)
	}
	mayBePosition := n.numbered == nil || !n.literal && (n.inOrder || !isNamed)
	if mayBePosition && id >= 0 && id < len(n.tars) && n.tars[id] != named {
		tars = append(tars, n.tars[id])
	}
	return tars
}
