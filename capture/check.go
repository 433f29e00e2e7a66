package capture

import (
	"regexp"
	"slices"

	"tailrace/change"
)

// RemedySetup ends an error about the right to set capture up.
const RemedySetup = "have an administrator run the script that `tailrace check --sql` prints on this host and for this state directory"

var pipelineObject = regexp.MustCompile("^" + change.OwnPrefix + "_([0-9a-f]{12})(_|$)")

// WarnOfOtherSetup is given the names of objects at the source, once Setup is known. A script that
// was printed on another host, or for another state directory, has set up another pipeline.
func (p *Plan) WarnOfOtherSetup(pipeline string, objects []string) {
	var others []string
	for _, object := range objects {
		if parts := pipelineObject.FindStringSubmatch(object); parts != nil {
			others = append(others, parts[1])
		}
	}
	if len(p.Setup) == 0 || slices.Contains(others, pipeline) {
		return
	}
	slices.Sort(others)
	for _, other := range slices.Compact(others) {
		p.Warn("the source is set up for pipeline %s, and this is %s: if that set-up was meant for this pipeline and nothing else uses it, "+
			`give the source pipeline_id: "%[1]s" in the config`, other, pipeline)
	}
}
