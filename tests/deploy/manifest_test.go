package deploy

import (
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

const chart = root + "/deploy/helm/speechfeed"

type labels map[string]string

func (l labels) component() string { return l["app.kubernetes.io/component"] }

func (l labels) selects(pod labels) bool {
	for key, value := range l {
		if pod[key] != value {
			return false
		}
	}
	return true
}

type metadata struct {
	Name   string
	Labels labels
}

// object holds the fields of Kubernetes objects that the tests read.
type object struct {
	Kind     string
	Metadata metadata
	Data     map[string]string
	Spec     struct {
		podSpec
		Template *pod

		VolumeClaimTemplates []struct{ Metadata metadata }

		PodSelector struct{ MatchLabels labels }
		Ingress     []struct {
			Ports []struct{ Port string }
			From  []struct{ PodSelector *struct{ MatchLabels labels } }
		}
	}
	// whole is all of the object.
	whole map[string]any
}

type pod struct {
	Metadata metadata
	Spec     podSpec
}

type podSpec struct {
	InitContainers, Containers   []container
	AutomountServiceAccountToken *bool
	SecurityContext              struct {
		RunAsNonRoot       bool
		SupplementalGroups []int
	}
	Volumes []struct {
		Name     string
		HostPath struct{ Path string }
	}
}

type container struct {
	Name         string
	Args         []string
	Env          []struct{ Name, Value string }
	Ports        []struct{ Name string }
	VolumeMounts []struct {
		Name, MountPath string
		ReadOnly        bool
	}
	Resources       struct{ Limits map[string]any }
	SecurityContext struct {
		RunAsUser              *int
		ReadOnlyRootFilesystem bool
		Capabilities           struct{ Add, Drop []string }
	}
}

// variable returns the value that the manifest itself gives a variable, or "".
func (c container) variable(name string) string {
	for _, v := range c.Env {
		if v.Name == name {
			return v.Value
		}
	}
	return ""
}

// flag returns the value of the argument --name=value, or "".
func (c container) flag(name string) string {
	for _, arg := range c.Args {
		if value, ok := strings.CutPrefix(arg, "--"+name+"="); ok {
			return value
		}
	}
	return ""
}

// pod returns the pod that o is or makes, if any.
func (o object) pod() *pod {
	if o.Kind == "Pod" {
		return &pod{o.Metadata, o.Spec.podSpec}
	}
	return o.Spec.Template
}

func parse(t *testing.T, documents string) (objects []object) {
	for decoder := yaml.NewDecoder(strings.NewReader(documents)); ; {
		var o object
		err := decoder.Decode(&o.whole)
		if errors.Is(err, io.EOF) {
			return objects
		}
		must(t, err)
		if o.whole != nil {
			must(t, json.Unmarshal([]byte(toJSON(t, o.whole)), &o))
			objects = append(objects, o)
		}
	}
}

func toJSON(t *testing.T, value any) string {
	text, err := json.Marshal(value)
	must(t, err)
	return string(text)
}

func render(t *testing.T, release string, args ...string) []object {
	t.Helper()
	return parse(t, newTool(t, "helm").run(append([]string{"template", release, chart, "--namespace", "speech"}, args...)...))
}

func named(t *testing.T, objects []object, kind, name string) object {
	t.Helper()
	for _, o := range objects {
		if o.Kind == kind && o.Metadata.Name == name {
			return o
		}
	}
	t.Fatalf("there is no %s named %s", kind, name)
	return object{}
}
