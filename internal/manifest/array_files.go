package manifest

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/speechfeed/speechfeed/internal/array"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/index/probe"
	"github.com/speechfeed/speechfeed/internal/storage"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

// maxOpenArchives keeps a corpus with an archive for each utterance from using up the file descriptors.
const maxOpenArchives = 256

// archiveMember is PATH:NAME. The name may hold colons, and so may a URL before its path.
var archiveMember = regexp.MustCompile(`^((?:\w+://[^/]*/)?[^:]*):(.*)$`)

// arrayFiles finds the arrays that manifests name. It reads the
// directory of an HDF5, npz or scp file once for all tasks.
type arrayFiles struct {
	scan *scan
	// inUse is held for reading while an archive is in use.
	inUse sync.RWMutex

	// mu guards the maps, whose functions each open their file once. An archive's key is its type and its path.
	mu       sync.Mutex
	archives map[[2]string]func() (arrayArchive, error)
	lists    map[string]func() (kaldiTable, error)
}

type arrayArchive struct {
	file    storage.File
	members interface {
		Find(name string) (array.Ref, error)
	}
}

func newArrayFiles(s *scan) *arrayFiles {
	return &arrayFiles{scan: s, archives: map[[2]string]func() (arrayArchive, error){}, lists: map[string]func() (kaldiTable, error){}}
}

// archiveTypes has the types of the files whose arrays have names, by their extensions.
var archiveTypes = map[string]string{".npz": "npz", ".h5": "hdf5", ".hdf5": "hdf5", ".hdf": "hdf5"}

// splitArrayPlace parts ARCHIVE:NAME and ARK:OFFSET. Any other place is only a path.
func splitArrayPlace(place string) (path, within string) {
	if parts := archiveMember.FindStringSubmatch(place); parts != nil && archiveTypes[extensionOf(parts[1])] != "" {
		return parts[1], parts[2]
	}
	if parts := archiveOffset.FindStringSubmatch(place); parts != nil {
		return parts[1], parts[2]
	}
	return place, ""
}

// at finds an array by the form of its place: a member of an archive, an offset in Kaldi's, or else an npy file.
func (f *arrayFiles) at(place string) (catalog.Source, error) {
	path, within := splitArrayPlace(place)
	switch filetype := archiveTypes[extensionOf(path)]; {
	case filetype != "" && within == "":
		return catalog.Source{}, probe.Unreadable(path, errors.New("it may hold several arrays: name one, as in PATH:NAME"))
	case filetype != "":
		return f.inArchive(filetype, path, within)
	case within != "":
		return f.matrix(place)
	default:
		return f.npy(path)
	}
}

// transposed returns an array with its axes swapped.
func transposed(source catalog.Source) catalog.Source {
	ref := probe.RefOf(&source).Transposed()
	source.Length, source.Width, source.Encoding = uint32(ref.Rows), uint32(ref.Columns), uint16(ref.Encoding)
	return source
}

func (f *arrayFiles) npy(feat string) (catalog.Source, error) {
	return f.openAndFind(feat, "npy", func(file storage.File) (array.Ref, error) { return array.NPY(file, file.Info().Size) })
}

// matrix finds "path:offset", or "path" for the offset 0.
func (f *arrayFiles) matrix(feat string) (catalog.Source, error) {
	switch {
	case strings.HasSuffix(strings.TrimSpace(feat), "|"):
		return catalog.Source{}, fmt.Errorf("%q is a command, and commands are never run: store its output in an archive", feat)
	case strings.HasSuffix(feat, "]"):
		return catalog.Source{}, fmt.Errorf("%q selects a range of a matrix, which is not supported: store the range with copy-feats", feat)
	}
	path, offset := feat, int64(0)
	if colon := strings.LastIndexByte(feat, ':'); colon >= 0 {
		if number, err := strconv.ParseInt(feat[colon+1:], 10, 64); err == nil {
			path, offset = feat[:colon], number
		}
	}
	return f.openAndFind(path, fmt.Sprint("kaldi ", offset), func(file storage.File) (array.Ref, error) { return array.Kaldi(file, file.Info().Size, offset) })
}

func (f *arrayFiles) openAndFind(path, question string, find func(storage.File) (array.Ref, error)) (catalog.Source, error) {
	path = f.scan.resolve(path)
	return f.scan.probeFile(path, question, func(file storage.File) (catalog.Source, error) {
		ref, err := find(file)
		return probe.Array(file, path, ref), probe.Unreadable(path, err)
	})
}

// asFeatures passes on an array that is a corpus's main input. It fails the index for a feature that we lack, as the other files will have it too.
func asFeatures(source catalog.Source, err error) (catalog.Source, error) {
	if errors.Is(err, errors.ErrUnsupported) {
		return source, errors.New(err.Error())
	}
	return source, err
}

// member finds "path:name".
func (f *arrayFiles) member(filetype, feat string) (catalog.Source, error) {
	parts := archiveMember.FindStringSubmatch(feat)
	if parts == nil {
		return catalog.Source{}, fmt.Errorf(`"feat" is %q, but the filetype %s needs PATH:NAME`, pathname.Redact(feat), filetype)
	}
	path, name := f.scan.resolve(parts[1]), parts[2]
	if filetype == "scp" {
		return f.listed(path, name)
	}
	return f.inArchive(filetype, path, name)
}

// inArchive finds an array by its name in an npz or hdf5 file.
func (f *arrayFiles) inArchive(filetype, path, name string) (catalog.Source, error) {
	f.closeAbove(maxOpenArchives)
	f.inUse.RLock()
	defer f.inUse.RUnlock()
	archive, err := openOnce(&f.mu, f.archives, [2]string{filetype, path}, func() (arrayArchive, error) { return f.openArchive(filetype, path) })
	if err != nil {
		return catalog.Source{}, probe.Unreadable(path, err)
	}
	ref, err := archive.members.Find(name)
	return probe.Array(archive.file, path, ref), probe.Unreadable(path, err)
}

func (f *arrayFiles) openArchive(filetype, path string) (a arrayArchive, err error) {
	if a.file, err = f.scan.indexer.Open(f.scan.ctx, path); err != nil {
		return a, err
	}
	if filetype == "npz" {
		a.members, err = array.OpenNPZ(a.file, a.file.Info().Size)
	} else {
		a.members, err = array.OpenHDF5(a.file, a.file.Info().Size)
	}
	if err != nil {
		a.file.Close()
	}
	return a, err
}

// closeAbove closes all archives if more than so many are open.
func (f *arrayFiles) closeAbove(most int) {
	f.mu.Lock()
	open := len(f.archives)
	f.mu.Unlock()
	if open <= most {
		return
	}
	f.inUse.Lock()
	defer f.inUse.Unlock()
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, get := range f.archives {
		if archive, err := get(); err == nil {
			archive.file.Close()
		}
	}
	clear(f.archives)
}

func (f *arrayFiles) listed(path, name string) (catalog.Source, error) {
	places, err := openOnce(&f.mu, f.lists, path, func() (kaldiTable, error) {
		return f.scan.kaldiTable(path, func(place string) error {
			if place == "" {
				return errors.New("expected a name and PATH:OFFSET")
			}
			return nil
		})
	})
	if _, fromStorage := errors.AsType[*storage.Error](err); fromStorage {
		err = probe.Unreadable(path, err)
	}
	if err != nil {
		return catalog.Source{}, err
	}
	place, found := places[name]
	if !found {
		return catalog.Source{}, probe.Unreadable(path, fmt.Errorf("it has no line for %q", name))
	}
	return f.matrix(place)
}

// lilcom finds the array of a lilcom file.
func (f *arrayFiles) lilcom(path string) (catalog.Source, error) {
	return f.openAndFind(path, "lilcom", func(file storage.File) (array.Ref, error) { return array.Lilcom(file, file.Info().Size) })
}

// chunkedRunFrames is how many frames of a chunked archive make one track. It is a whole number of chunks.
// A track is decoded from its start, so this bounds what a window of a long cut decodes in vain.
const chunkedRunFrames = 4000

// lilcomChunks finds so many rows from first on, or as many as there are, of a matrix in an archive of the type lilcom_chunky.
func (f *arrayFiles) lilcomChunks(path, key string, shape [2]int, first, count int) (catalog.Source, error) {
	file, err := f.scan.indexer.Open(f.scan.ctx, path)
	if err != nil {
		return catalog.Source{}, probe.Unreadable(path, err)
	}
	defer file.Close()
	chunks, err := array.ParseLilcomChunks(key, file.Info().Size, shape[0], shape[1])
	end := min(shape[0], first+count)
	if err == nil && end <= first {
		err = fmt.Errorf("the array has %d frames, and its cut takes none of them: mend the cut's times", shape[0])
	}
	if err != nil {
		return catalog.Source{}, probe.Unreadable(path, err)
	}
	runs := catalog.Mix{Length: end - first}
	for from := first; from < end; {
		_, skipped := chunks.Part(from, 1)
		rows := min(end-from, chunkedRunFrames-skipped)
		ref, _ := chunks.Part(from, rows)
		source, err := f.scan.rememberedSource(file, path, fmt.Sprint("lilcom ", ref), func() (catalog.Source, error) { return probe.Array(file, path, ref), nil })
		if err != nil {
			return source, err
		}
		source.Start, source.Length = int64(skipped), uint32(rows)
		runs.Tracks = append(runs.Tracks, catalog.Track{Source: source, Offset: from - first, Length: rows})
		from += rows
	}
	if len(runs.Tracks) == 1 {
		return runs.Tracks[0].Source, nil
	}
	return catalog.Mixed(runs, runs.Tracks[0].Source.Extent), nil
}
