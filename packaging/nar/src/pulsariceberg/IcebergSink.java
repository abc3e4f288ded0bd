package pulsariceberg;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import org.apache.pulsar.functions.api.Record;
import org.apache.pulsar.io.core.Sink;
import org.apache.pulsar.io.core.SinkContext;

/**
 * Pipes records to the engine, a child process, and acks what it reports as committed.
 * It knows nothing of Iceberg, formats or config keys. sink/source/shim describes the frames.
 */
public class IcebergSink implements Sink<byte[]> {
    static final ObjectMapper JSON = new ObjectMapper();

    /** False in the thread runtime and in localrun, where the JVM is shared. */
    static final boolean OWN_JVM = System.getProperty("sun.java.command", "").contains("JavaInstanceMain");

    /** How long a failure is shown before the worker may restart the instance. */
    private static final Duration NEEDS_A_PERSON = Duration.ofSeconds(60);
    private static final Duration NEEDS_A_RESTART = Duration.ofSeconds(10);

    private final CompletableFuture<Void> ready = new CompletableFuture<>();
    private final Receipts receipts = new Receipts();
    private SinkContext context;
    private Child child;
    private Outbox outbox;
    private Requests requests;
    private volatile boolean closing;
    /** True where the engine consumes by itself. open() then lasts as long as the engine, so the runtime makes no consumer. */
    private volatile boolean direct;
    private volatile Duration notice;

    /** Made by Pulsar's runtime. */
    public IcebergSink() {}

    @Override
    public void open(Map<String, Object> config, SinkContext sinkContext) throws Exception {
        context = sinkContext;
        notice = NEEDS_A_PERSON;
        child = Child.start(context.getLogger());
        notice = null;
        outbox = new Outbox(child, receipts);
        requests = new Requests(context, child, context.getSinkConfig().getSourceSubscriptionName());
        Child.daemon("frames", this::readFrames);
        child.send('C', JSON.writeValueAsBytes(hello(config)));
        try {
            ready.get();
        } catch (ExecutionException e) {
            throw (Exception) e.getCause();
        }
        Child.daemon("records", outbox::sendAll);
    }

    private ObjectNode hello(Map<String, Object> config) {
        ObjectNode hello = JSON.createObjectNode();
        ObjectNode sink = JSON.valueToTree(context.getSinkConfig());
        hello.set("sink", sink.set("configs", JSON.valueToTree(config)));
        ObjectNode secrets = hello.putObject("secrets");
        sink.path("secrets").fieldNames().forEachRemaining(name -> {
            String value = context.getSecret(name);
            if (value != null) {
                secrets.put(name, value);
            }
        });
        Connection.describe(context, hello);
        return hello;
    }

    @Override
    public void write(Record<byte[]> record) throws InterruptedException, IOException {
        outbox.add(record);
    }

    private void readFrames() {
        String cause;
        Duration hold = NEEDS_A_RESTART;
        try {
            Child.Frame last = dispatchUntilFailure();
            cause = new String(last.body(), StandardCharsets.UTF_8);
            hold = last.kind() == 'F' ? NEEDS_A_PERSON : hold;
        } catch (IOException e) {
            cause = child.describeEnd();
        } catch (RuntimeException e) {
            cause = "the shim failed: " + e;
        }
        if (closing) {
            return;
        }
        notice = hold;
        // An exception from write() would be reported as "Failed to process message".
        EngineFailure failure = new EngineFailure(cause);
        if (!ready.completeExceptionally(failure)) {
            context.fatal(failure);
        }
    }

    private Child.Frame dispatchUntilFailure() throws IOException {
        while (true) {
            Child.Frame frame = child.receive();
            switch (frame.kind()) {
                case 'O' -> ready.complete(null);
                case 'D' -> direct = true;
                case 'K' -> outbox.credit();
                case 'a' -> {
                    ByteBuffer ack = ByteBuffer.wrap(frame.body());
                    receipts.ack(ack.getInt(), new Position(ack.getLong(), ack.getLong(), ack.getInt()));
                }
                case 'Q' -> requests.answer(JSON.readTree(frame.body()));
                case 'M' -> {
                    JsonNode values = JSON.readTree(frame.body());
                    values.fieldNames().forEachRemaining(name -> context.recordMetric(name, values.get(name).asDouble()));
                }
                default -> {
                    return frame;
                }
            }
        }
    }

    @Override
    public void close() {
        closing = true;
        if (child != null) {
            outbox.close();
            requests.close();
            child.stop(direct);
        }
        if (notice != null && OWN_JVM) {
            FailureNotice.post(context, notice);
        }
    }

    /** The engine's own words. A Java stack would only bury them. */
    private static final class EngineFailure extends Exception {
        private static final long serialVersionUID = 1;

        EngineFailure(String message) {
            super(message, null, false, false);
        }
    }
}
