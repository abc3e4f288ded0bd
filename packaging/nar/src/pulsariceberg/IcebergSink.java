package pulsariceberg;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.util.Map;
import org.apache.pulsar.functions.api.Record;
import org.apache.pulsar.io.core.Sink;
import org.apache.pulsar.io.core.SinkContext;
import org.slf4j.Logger;

/**
 * Runs the engine as a child process, which consumes, commits and acks by itself.
 * The shim knows nothing of Iceberg, formats or config keys, and no message passes through it.
 */
public class IcebergSink implements Sink<byte[]> {
    static final ObjectMapper JSON = new ObjectMapper();

    private SinkContext context;
    private Engine engine;
    private Hello hello;

    /** Made by Pulsar's runtime. */
    public IcebergSink() {}

    /** Throws only in a runtime that the shim does not know. An instance has no status until it is open, so other failures come from the source. */
    @Override
    public void open(Map<String, Object> config, SinkContext sinkContext) {
        context = sinkContext;
        Logger log = context.getLogger();
        engine = new Engine(new Status(context), Engine.Holds.in(Host.current()), log);
        IdleSource.install(context, engine);
        hello = new Hello(context);
        try {
            ClassLoader client = context.getPulsarClient().getClass().getClassLoader();
            DataKeys keys = new DataKeys(context.getSinkConfig().getInputSpecs(), client);
            Requests requests = new Requests(Credentials.of(context.getPulsarClient()), keys, client);
            byte[] first = hello.encode(config);
            engine.start(Child.start(log), first, requests);
        } catch (IOException e) {
            engine.refuse(e.getMessage());
        }
    }

    @Override
    public void write(Record<byte[]> record) {
        throw new IllegalStateException("the runtime has a consumer of its own, whose acks could lose rows: this sink runs on Pulsar " + Internals.SUPPORTED);
    }

    @Override
    public void close() throws IOException {
        IdleSource.uninstall(context);
        if (hello != null) {
            engine.stop();
            hello.close();
        }
    }
}
