package shim

import (
	"bytes"
	"encoding/binary"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"pulsar-iceberg/internal/marks"
	"pulsar-iceberg/sink/source"
)

func u32(n int) string     { return string(binary.BigEndian.AppendUint32(nil, uint32(n))) }
func u64(n int) string     { return string(binary.BigEndian.AppendUint64(nil, uint64(n))) }
func blob(s string) string { return u32(len(s)) + s }

func framed(kind byte, body string) string { return u32(len(body)) + string(kind) + body }

var (
	hello  = framed(kindConfig, `{"sink": {}, "secrets": {"A": "b"}}`)
	record = u64(7) + u64(8) + u32(-1) + u64(9) + blob("v") + blob("payload") + blob(u64(5)+blob("producer")+blob("key")+blob("a")+blob("b"))
)

func TestRecordsCreditsAndAcks(t *testing.T) {
	var out bytes.Buffer
	p, got, err := Open(strings.NewReader(hello+framed(kindRecords, u32(0)+blob("x")+record+u32(1)+blob("y")+record+u32(0)+record)), &out)
	require.NoError(t, err)
	require.Equal(t, "b", got.Secrets["A"])
	require.NoError(t, p.Serve("s"))
	require.Equal(t, framed(kindReady, "")+strings.Repeat(framed(kindCredit, ""), credits), out.String())

	b, err := p.Receive(t.Context())
	require.NoError(t, err)
	require.Equal(t, source.Message{Stamp: marks.Stamp{Position: marks.At(7, 8, 0), PublishTime: 9}, Topic: "x", SchemaVersion: []byte("v"), Payload: []byte("payload")}, b.Messages[2])
	require.Equal(t, source.Details{EventTime: 5, Key: "key", KeyIsBase64: true, Producer: "producer", Properties: map[string]string{"a": "b"}}, b.Details(1))

	out.Reset()
	b.Release()
	p.Ack("y", marks.At(7, 8, 2))
	require.Equal(t, framed(kindCredit, "")+framed(kindAck, u32(1)+u64(7)+u64(8)+u32(2)), out.String())
}

func TestFramesThatMakeNoSense(t *testing.T) {
	for frames, want := range map[string]string{
		framed(kindRecords, u32(3)+record):                      "topic 3 has not been named",
		framed(kindRecords, u32(0)+blob("x")+record[:30]):       "cut short",
		framed(kindChunked, `{"topic": "x", "first": "7:8:0"}`): "reset-cursor x --subscription s --messageId 7:8",
		strings.Repeat(framed(kindRecords, ""), credits+1):      "was not expected",
	} {
		p, _, err := Open(strings.NewReader(hello+frames), io.Discard)
		require.NoError(t, err)
		require.ErrorContains(t, p.Serve("s"), want)
	}
}

func FuzzPipe(f *testing.F) {
	f.Add(framed(kindRecords, u32(0)+blob("x")+record) + framed(kindAnswer, `{"id": 1, "message": {"position": "1:2:3"}}`))
	f.Fuzz(func(t *testing.T, frames string) {
		p, _, err := Open(strings.NewReader(hello+frames), io.Discard)
		require.NoError(t, err)
		_ = p.Serve("s")
		for len(p.frames) > 0 {
			b := <-p.frames
			for i, m := range b.Messages {
				require.Contains(t, frames, string(m.Payload))
				require.NotNil(t, b.Details(i).Properties)
			}
		}
	})
}
