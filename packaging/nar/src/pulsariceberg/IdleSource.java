package pulsariceberg;

import java.util.Collections;
import java.util.IdentityHashMap;
import java.util.Map;
import org.apache.pulsar.functions.api.Record;
import org.apache.pulsar.io.core.SinkContext;
import org.apache.pulsar.io.core.Source;
import org.apache.pulsar.io.core.SourceContext;

/**
 * Stands where the runtime would make its consumer, and gives it no record.
 *
 * <p>The runtime opens a sink first, and then reads the function's details again to make its source.
 * It opens both with the same context, which is how this finds its engine.
 */
public final class IdleSource implements Source<byte[]> {
    /** What is needed until the source opens: the instance's config, the details that it had, and the engine. */
    private record Swap(Object config, Object details, Engine engine) {}

    private static final Map<Object, Swap> SWAPS = Collections.synchronizedMap(new IdentityHashMap<>());

    private Engine engine;

    /** Made by Pulsar's runtime. */
    public IdleSource() {}

    /** Names this class as the source in the instance's details. */
    static void install(SinkContext context, Engine engine) {
        Object config = Internals.get(context, "config");
        Object details = Internals.call(config, "getFunctionDetails");
        Object builder = Internals.call(details, "toBuilder");
        Internals.call(Internals.call(builder, "getSourceBuilder"), "setClassName", IdleSource.class.getName());
        Internals.call(config, "setFunctionDetails", Internals.call(builder, "build"));
        SWAPS.put(context, new Swap(config, details, engine));
    }

    /** Puts the details back, since the thread runtime starts the next instance from them. Returns null if they are back already. */
    static Engine uninstall(Object context) {
        Swap swap = SWAPS.remove(context);
        if (swap == null) {
            return null;
        }
        Internals.call(swap.config, "setFunctionDetails", swap.details);
        return swap.engine;
    }

    @Override
    public void open(Map<String, Object> config, SourceContext context) {
        engine = uninstall(context);
        if (engine == null) {
            throw new IllegalStateException("this source is a part of the Iceberg sink: deploy the archive with `sinks create`");
        }
    }

    /** Never returns. To throw here ends the instance on every release, and the worker then restarts it. */
    @Override
    public Record<byte[]> read() throws InterruptedException, Notice {
        if (Host.current() == Host.OWN_JVM) {
            // Starting fills a heap that nothing uses from here on, and only a full collection gives it back.
            System.gc();
        }
        throw engine.awaitFailure();
    }

    @Override
    public void close() {
        // The engine is the sink's, which the runtime closes next.
    }
}
