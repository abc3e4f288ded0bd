package pulsariceberg;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Deque;
import org.apache.pulsar.io.core.SinkContext;

/** What `sinks status` and the worker's metrics show. No record passes the runtime, so its counts come from the engine. */
final class Status {
    /** As many as the runtime lists. */
    private static final int LATEST = 10;

    private final SinkContext context;
    private final Object stats;
    private final Notices rejects;
    private final Notices troubles;

    /** Adds nothing to each count, so that a runtime which lacks one is found before the engine starts. */
    Status(SinkContext context) {
        this.context = context;
        stats = Internals.get(context, "statsManager");
        rejects = new Notices("incrSinkExceptions", "sinkExceptions");
        troubles = new Notices("incrSysExceptions", "sysExceptions");
        add("statTotalRecordsReceivedChild", 0);
        add("statTotalWrittenChild", 0);
        add("statTotalSinkExceptionsChild", 0);
    }

    /** Takes what each count has risen by. */
    synchronized void count(JsonNode rise) {
        long received = rise.path("received").asLong();
        if (received > 0) {
            add("statTotalRecordsReceivedChild", received);
            Internals.call(stats, "setLastInvocation", System.currentTimeMillis());
        }
        add("statTotalWrittenChild", rise.path("written").asLong());
        long rejected = rise.path("rejects").asLong();
        if (rejected > 0) {
            rejects.post(rise.path("reject").asText());
            add("statTotalSinkExceptionsChild", rejected - 1);
        }
    }

    synchronized void trouble(String text) {
        troubles.post(text);
    }

    void record(JsonNode values) {
        values.fieldNames().forEachRemaining(name -> context.recordMetric(name, values.get(name).asDouble()));
    }

    /** The runtime replaces the last minute's counter each minute, so neither is kept. */
    private void add(String counter, double n) {
        Internals.call(Internals.get(stats, counter), "inc", n);
        Internals.call(Internals.get(stats, counter + "1min"), "inc", n);
    }

    /** One of the runtime's lists of exceptions. It makes a series of each text and ends none, so this ends those that have left the list. */
    private final class Notices {
        private final String method;
        private final Object gauge;
        private final String[] labels = (String[]) Internals.get(stats, "metricsLabels");
        private final Deque<String> listed = new ArrayDeque<>();

        Notices(String method, String gauge) {
            this.method = method;
            this.gauge = Internals.get(stats, gauge);
        }

        void post(String text) {
            if (listed.size() == LATEST) {
                String[] series = Arrays.copyOf(labels, labels.length + 1);
                series[labels.length] = listed.remove();
                Internals.call(gauge, "remove", (Object) series);
            }
            listed.add(text);
            Internals.call(stats, method, new Notice(text));
        }
    }
}
