package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"pulsar-iceberg/e2e/lake"
)

// What servers/clients/Produce.java and servers/pyiceberg/produce.py send, as PyIceberg shows it.
const (
	orderFields = `"seq": 0, "big": 9007199254740993, "paid": true, "ratio": 0.10000000149011612, "score": 1e-07, "text": "你好 🌏", "state": "PAID",
		"place": {"city": "北京", "floor": -3}, "tags": ["a", ""], "counts": {"long": 9223372036854775807}`
	nullFields = `"paid": false, "text": null, "place": null, "tags": null, "counts": null`

	javaOrder = `{` + orderFields + `, "blob": "00fffe7f", "maybe": -9223372036854775808, "loose": "0.10000000000000000000010", "price": "-12345678901234567890.10"}`
	javaBlank = `{"seq": 1, "big": 0, "ratio": 0.0, "score": "nan", "state": null, "blob": null, "maybe": null, "loose": null, "price": null, ` + nullFields + `}`
	javaTimes = `{"seq": 0, "at": 1700000000123000, "day": 19782, "clock": 3723123000, "wall": 1709168523123000, "id": "123e4567e89b12d3a456426614174000"},
		{"seq": 1, "at": -1750000, "day": 19782, "clock": 86340000000, "wall": -60000000, "id": "123e4567e89b12d3a456426614174000"}`
	javaPairs      = `{"key": {"city": "北京", "floor": 1}, "value": ` + javaOrder + `}, {"key": null, "value": ` + javaBlank + `}`
	javaPrimitives = `{"key": "abcd", "value": 9007199254740993}, {"key": "你好 🌏", "value": -1}`
	javaType       = `{"name": "你好 🌏", "oneofs": ["a", "b"], "options": [], "source_context": {"file_name": "x.proto"}, "syntax": "SYNTAX_PROTO3", "edition": "",
		"fields": [{"kind": "TYPE_SINT64", "cardinality": "CARDINALITY_UNKNOWN", "number": -7, "name": "", "type_url": "", "oneof_index": 0, "packed": true,
			"options": [], "json_name": "", "default_value": ""}]}`
	javaDefaultType = `{"name": "", "oneofs": [], "options": [], "source_context": null, "syntax": "SYNTAX_PROTO2", "edition": "", "fields": []}`

	pythonNulls  = `"big": null, "ratio": null, ` + nullFields
	pythonOrders = `{` + orderFields + `, "blob": "61626364"}, {"seq": 2, "blob": "c3a921", "score": null, "state": null, ` + pythonNulls + `}`
)

// landed is what becomes of one topic: its rows, and how its rejects start.
type landed struct {
	rows    string
	rejects []string
}

var fromClients = map[string]landed{
	"java_avro":                 {rows: javaOrder + "," + javaBlank},
	"java_json":                 {rows: javaOrder + "," + javaBlank},
	"java_avro_times":           {rows: javaTimes},
	"java_json_times":           {javaTimes, []string{"bad_value: field at: it is 1700000000.123456789"}},
	"java_inline":               {rows: javaPairs},
	"java_separated":            {rows: javaPairs},
	"java_inline_primitives":    {rows: javaPrimitives},
	"java_separated_primitives": {rows: javaPrimitives},
	"java_inline_null":          {rows: `{"key": "gone", "value": null}`},
	"java_separated_null":       {rejects: []string{"null_value"}},
	"java_empty_key":            {rows: `{"k": "你好 🌏", "at": null, "value": ""}`},
	"java_pair_protobuf":        {rows: `{"key": 7, "value": ` + javaType + `}`},
	"java_protobuf":             {rows: javaType + "," + javaDefaultType},
	"java_empty":                {rows: `{"k": "AQID", "at": 1700000000120000, "value": ""}, {"k": "k", "at": null, "value": "x"}, {"k": null, "at": null, "value": ""}`},

	"python_avro": {rows: pythonOrders + `, {"seq": 1, "blob": null, "score": "nan", "state": null, ` + pythonNulls + `},
		{"seq": 3, "blob": null, "score": null, "state": "NEW", ` + pythonNulls + `}`},
	"python_json":       {pythonOrders, []string{"bad_value: field state: it is the number 1", "corrupt: it is not JSON"}},
	"python_avro_times": {rows: `{"at": 1700000000123456, "day": 19782, "price": "-12345678901234567890.10"}`},
}

func TestValuesFromRealClients(t *testing.T) {
	t.Parallel()
	own, worker := newJob(t, 0), newJob(t, 0)
	prefix := own.name + "_"
	require.NoError(t, cluster.ProduceWithJava(t.Context(), prefix+"java_"))
	require.NoError(t, cluster.ProduceWithPython(t.Context(), prefix+"python_"))

	worker.tableForEach(prefix, fromClients)
	worker.deploy()
	own.tableForEach(prefix, fromClients)
	own.drain()
	t.Run("run", func(t *testing.T) { own.holdsEach(t, prefix, fromClients) })
	for topic := range fromClients {
		lake.AwaitEqual(t, true, func() bool {
			s, err := cluster.Subscription(t.Context(), prefix+topic, worker.name)
			return err == nil && s.MsgBacklog == 0
		})
	}
	t.Run("worker", func(t *testing.T) { worker.holdsEach(t, prefix, fromClients) })
}

// tableForEach has the job read some topics, on a subscription of its own name.
func (j *job) tableForEach(prefix string, topics map[string]landed) {
	j.configure("["+j.name+"]", "["+prefix+strings.Join(slices.Sorted(maps.Keys(topics)), ", "+prefix)+"]", "Name: iceberg", "Name: "+j.name,
		"- name: db.events", `- {name: "db.{topic}_keyed", topics: ".*_empty.*", columns: [{name: k, from: __key__}, {name: at, from: __event_time__}]}`,
		"  partitionBy: [day(event_time), bucket(2, user_id)]", `- name: "db.{topic}"`)
}

func (j *job) holdsEach(t *testing.T, prefix string, topics map[string]landed) {
	rejects := map[any][]string{}
	for _, r := range j.Rows("db.pulsar_rejects", "code") {
		rejects[r["target_table"]] = append(rejects[r["target_table"]], fmt.Sprint(r["code"], ": ", r["reason"]))
	}
	for topic, want := range topics {
		t.Run(topic, func(t *testing.T) {
			name := "db." + prefix + topic
			if strings.Contains(topic, "_empty") {
				name += "_keyed"
			}
			require.Len(t, rejects[name], len(want.rejects))
			for i, start := range want.rejects {
				require.Contains(t, rejects[name][i], start)
			}
			if want.rows == "" {
				return
			}
			var rows []lake.Row
			decoder := json.NewDecoder(strings.NewReader("[" + want.rows + "]"))
			decoder.UseNumber()
			require.NoError(t, decoder.Decode(&rows))
			require.ElementsMatch(t, rows, lake.Eval[[]lake.Row](j.Lake, name, "rows(t)"))
		})
	}
}
