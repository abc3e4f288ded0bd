package config

import (
	"cmp"
	"time"

	"pulsar-iceberg/internal/marks"
)

// Watermark says whether each table records the time up to which it is complete.
type Watermark struct {
	Switch
	Interval Duration `key:"interval" doc:"A table that gets no rows has a commit for its watermark at most once in this time; 15m when absent."`
}

// IsOn is false unless the file asks, since watermarks add commits, and calls to Pulsar's HTTP service.
func (w Watermark) IsOn() bool { return w.Given && !w.Off }

// longestKey is what Hive and Glue allow the name of a table's property.
const longestKey = 255

func (f *File) completeWatermark(r *report) {
	c := &f.Configs
	if !c.Watermark.IsOn() {
		return
	}
	c.Watermark.Interval = cmp.Or(c.Watermark.Interval, Duration(15*time.Minute))
	if !c.Pulsar.KnowsWebService() {
		r.add("configs.watermark", "needs the subscription's cursors: set configs.pulsar.webServiceUrl")
	}
	if most := longestKey - len(marks.WatermarkPrefix); len(f.Subscription()) > most {
		r.add("configs.watermark", "is stored under the subscription's name, which is too long: keep sourceSubscriptionName within %d bytes", most)
	}
}
