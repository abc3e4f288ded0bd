package config

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnInputCountsOnceHoweverItIsSpelled(t *testing.T) {
	f, err := Parse("test", []byte(`{inputs: [a, public/default/a], topicsPattern: "b.*", configs: {tables: [{name: db.t}]},
		inputSpecs: {"persistent://public/default/a": {consumerProperties: {readCompacted: "TRUE", priorityLevel: 2}}}}`), Standalone, nil)
	require.NoError(t, err)
	const space = "persistent://public/default/"
	require.Equal(t, []Input{{Name: space + "a", Spec: space + "a", Compacted: true, Priority: 2}, {Name: space + "b.*", IsPattern: true}}, f.AllInputs())
	for topic, want := range map[string]bool{space + "a": true, space + "ab": false, space + "bc": true, "persistent://public/other/bc": false} {
		_, found := f.InputOf(topic)
		require.Equal(t, want, found, topic)
	}
}

func TestKeysThatChooseNothingAndValuesThatMeanNothing(t *testing.T) {
	found := problems(t, `{inputSpecs: {t: {consumerProperties: {readCompacted: sure}}},
		configs: {acks: individual, pulsar: {receive: entries}, tables: [{name: db.t}]}}`, Standalone)
	require.Len(t, found, 3)
	require.Contains(t, found[0], `has readCompacted: "sure"`)
	require.Contains(t, found[1], "configs.acks: is not a setting: remove it; the sink always")
	require.Contains(t, found[2], "configs.pulsar.receive: is not a setting: remove it; the sink always")
}
