package job

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

// YAML returns a job file that gives the same batches from any folder.
func (j *Job) YAML() []byte {
	var root yaml.Node
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := root.Encode(j)
	flowBelow(&root, 2)
	if err := errors.Join(err, encoder.Encode(&root), encoder.Close()); err != nil {
		panic(err) // A job holds only maps, lists and scalars.
	}
	return text.Bytes()
}

// flowBelow puts each stage's options, and whatever else is as deep, on one line. The entries of a group get a line each.
func flowBelow(node *yaml.Node, levels int) {
	isStage := node.Kind == yaml.MappingNode && len(node.Content) == 2 && node.Content[1].Kind == yaml.MappingNode
	isGroup := levels == 0 && node.Kind == yaml.MappingNode && len(node.Content) > 1 && node.Content[len(node.Content)-2].Value == groupKey
	if isGroup {
		levels = 2
	}
	if node.Kind != yaml.ScalarNode && levels <= 0 && !isStage {
		node.Style = yaml.FlowStyle
	}
	for _, child := range node.Content {
		flowBelow(child, levels-1)
	}
}

// heldFiles are side files by their paths.
type heldFiles map[string][]byte

func (f heldFiles) read(path string) ([]byte, error) {
	data, held := f[path]
	if !held {
		return nil, fmt.Errorf("%s did not come with the job", path)
	}
	return data, nil
}

// A bundle is a job on its way to another process.
type bundle struct {
	Version   int               `json:"version"`
	Job       string            `json:"job"`
	SideFiles map[string][]byte `json:"side_files"`
	Mends     Mends             `json:"mends,omitzero"`
}

// Encode returns a checked job with its side files, for another process to [Decode].
func (j *Job) Encode() []byte {
	encoded, err := json.Marshal(bundle{Version: Version, Job: string(j.YAML()), SideFiles: j.sideFiles, Mends: j.mends})
	if err != nil {
		panic(err) // Strings and bytes always encode.
	}
	return encoded
}

// Decode reads and checks what [Job.Encode] made.
func Decode(encoded []byte) (*Job, error) {
	var b bundle
	if err := json.Unmarshal(encoded, &b); err != nil {
		return nil, fmt.Errorf("the job arrived damaged: %w", err)
	}
	if b.Version != Version {
		return nil, fmt.Errorf("the job has version %d, but this build reads %d: upgrade it", b.Version, Version)
	}
	document, err := strict.Parse("job", []byte(b.Job))
	if err != nil {
		return nil, err
	}
	document.OrderMaps(IsPythonData)
	j := new(Job)
	if err := document.Decode(j); err != nil {
		return nil, err
	}
	j.mends = b.Mends
	byPath := make(heldFiles, len(b.SideFiles))
	for name, data := range b.SideFiles {
		byPath[pathname.Resolve(j.Root, name)] = data
	}
	return j, document.Locate(j.Check(byPath.read))
}

// Digest identifies what decides a job's plan and values, given its data. It
// leaves out paths and the keys that a resumed run may change. Checkpoints hold
// it, so the digest of an existing job must never change.
func (j *Job) Digest() (string, error) {
	essence := *j
	essence.Common = Common{Seed: j.Seed, Mix: j.Mix, Data: j.weights()}
	essence.Stages, essence.Channel = j.stagesWithoutPaths(), j.Channel.digested()
	for i, stage := range essence.Stages {
		essence.Stages[i] = stage.Essence()
	}
	essence.Text, essence.Compute = j.textStage().Essence().Options, j.computeEssence()
	essence.Collate = slices.Clone(j.Collate)
	for i, field := range essence.Collate {
		essence.Collate[i] = field.Essence()
	}
	if !j.Training() {
		essence.Mode = j.Mode
	}
	// Parsing makes the digest independent of how the YAML library lays text out.
	document, err := strict.Parse("job", essence.YAML())
	if err != nil {
		return "", err
	}
	document.OrderMaps(IsPythonData)
	canonical, err := json.Marshal(j.withFileDigests(document.Value))
	return fmt.Sprintf("%x", sha256.Sum256(canonical)), err
}

// withFileDigests replaces each side file's path by the digest of its content.
func (j *Job) withFileDigests(value any) any {
	switch nested := value.(type) {
	case map[string]any:
		for key, item := range nested {
			nested[key] = j.withFileDigests(item)
			if key == "call" {
				nested[key] = j.callEssence(item)
			}
		}
	case []any:
		for i, item := range nested {
			nested[i] = j.withFileDigests(item)
		}
	default:
		if data, isFile := j.sideFiles[fmt.Sprint(value)]; isFile {
			return fmt.Sprintf("%x", sha256.Sum256(data))
		}
	}
	return value
}
