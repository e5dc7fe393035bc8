package manifest

func init() {
	register("wenet", format{defaults: func() reader { return new(wenet) }})
}

// wenet is whatever WeNet would be given: a list that is raw if it starts with
// a brace and is otherwise of shards, whatever their names. A folder is one of audio.
type wenet struct{}

func (wenet) read(s *scan) error {
	g, err := s.glimpse()
	switch {
	case err != nil:
		return err
	case g.firstLine == "":
		return folder{}.read(s)
	case g.firstLine[0] == '{':
		return jsonl{}.read(s)
	default:
		return (&shards{LowerCaseOnly: true}).read(s)
	}
}
