package manifest

import (
	"cmp"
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

const nemoShard = "shard_id"

var (
	nemoDialect = dialect{
		native:     rolesByName("audio_filepath text speaker offset duration channel_selector"),
		without:    []role{keyRole},
		zeroIsOpen: true,
	}
	// NeMo's tarring script lists a second segment of a.wav as a-sub1.wav.
	nemoSegmentSuffix = regexp.MustCompile(`-sub\d+(\.[^.]*)?$`)
	nemoTarNumber     = regexp.MustCompile(`(\d+)\.(?i:tar|tgz)[^/]*(?:\?.*)?$`)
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
}

func (r *nemo) read(s *scan) (err error) {
	n := &nemoScan{index: s.indexTars(func(name string) string { return name }), inOrder: !strings.Contains(r.Tars, "*")}
	if r.Tars != "" {
		if n.tars, err = s.expand(r.Tars); err != nil {
			return err
		}
		for i, tar := range n.tars {
			n.tars[i] = s.resolve(tar)
		}
		n.numbered = tarsByNumber(n.tars)
	}
	options := r.ListOptions
	options.Columns.Text = cmp.Or(options.Columns.Text, r.Text)
	return readJSONLines(s, options, &nemoDialect, n.emit)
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
		return nil
	}
	shard, tarred := row.fields[nemoShard]
	if !tarred && n.tars == nil {
		return row.emitListed(t, folder)
	}
	row.emitWith(t, folder, func(times *rowTimes) (catalog.Source, error) {
		whole, err := n.member(t.scan, shard, row.listed)
		// Of the rows that share a member, the one at its start need not have an offset.
		if err == nil && times.segmentField() == nil && times.statedPart(int(whole.Rate)).seconds+roundingSeconds < whole.Seconds() {
			times.start = rowTime{field: &field{native: true}}
		}
		return whole, err
	})
	return nil
}

// member describes the named audio in the tar that has this id.
func (n *nemoScan) member(s *scan, shard, name string) (whole catalog.Source, err error) {
	id, err := strconv.Atoi(strings.TrimSpace(shard))
	tars := n.tarsFor(s, id)
	if err != nil || id < 0 || len(tars) == 0 {
		return whole, fmt.Errorf("%s is %q, but must be the number in the name of one of the tars, or its position from 0", nemoShard, shard)
	}
	for _, tar := range tars {
		whole, err = n.index.find(tar, name, nemoSegmentSuffix.ReplaceAllString(name, "$1"))
		if !probe.LeavesOut(err) {
			break
		}
	}
	return whole, err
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
	if id >= 0 && id < len(n.tars) && (n.inOrder || !isNamed) {
		tars = append(tars, n.tars[id])
	}
	if isNamed && !slices.Contains(tars, named) {
		tars = append(tars, named)
	}
	return tars
}
