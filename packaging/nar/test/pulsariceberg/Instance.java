package pulsariceberg;

import static org.junit.jupiter.api.Assertions.assertFalse;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.channels.ServerSocketChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import org.apache.pulsar.client.api.ClientBuilder;
import org.apache.pulsar.client.api.PulsarClient;
import org.apache.pulsar.common.io.SinkConfig;
import org.apache.pulsar.functions.instance.InstanceConfig;
import org.apache.pulsar.functions.instance.JavaInstanceRunnable;
import org.apache.pulsar.functions.instance.stats.FunctionCollectorRegistry;
import org.apache.pulsar.functions.instance.stats.FunctionCollectorRegistryImpl;
import org.apache.pulsar.functions.proto.InstanceCommunication.FunctionStatus;
import org.apache.pulsar.functions.secretsprovider.ClearTextSecretsProvider;
import org.apache.pulsar.functions.utils.SinkConfigUtils;

/** The sink in Pulsar's own runtime. Its engine is a shell script, and its broker a socket that nothing should connect to. */
final class Instance {
    /** A script that keeps what the shim sends, and notes the signal that stops it. */
    static final String LIVES = "exec 3<&0; cat <&3 >received & trap 'kill $!; touch stopped; exit' TERM; cat frames; touch started; wait";

    final SinkConfig sink = SinkConfig.builder().tenant("public").namespace("default").name("lake").parallelism(1)
            .inputs(List.of("events")).configs(new HashMap<>(Map.of("tables", List.of("db.events")))).build();
    final InstanceConfig config = new InstanceConfig();
    final FunctionCollectorRegistry metrics = new FunctionCollectorRegistryImpl();
    final ServerSocketChannel broker = ServerSocketChannel.open().bind(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0));
    final String url = "pulsar://127.0.0.1:" + broker.socket().getLocalPort();
    final ClientBuilder builder = PulsarClient.builder().serviceUrl(url);
    final Path dir;
    JavaInstanceRunnable runnable;
    Thread thread;
    private PulsarClient client;

    Instance(Path dir) throws IOException {
        this.dir = dir;
        broker.configureBlocking(false);
    }

    /** Each frame is its kind and then its body. The script finds them in the file frames. */
    void start(String script, String... frames) throws Exception {
        try (DataOutputStream out = new DataOutputStream(Files.newOutputStream(dir.resolve("frames")))) {
            for (String frame : frames) {
                byte[] bytes = frame.getBytes(StandardCharsets.UTF_8);
                out.writeInt(bytes.length - 1);
                out.write(bytes);
            }
        }
        Path classes = Path.of(Instance.class.getProtectionDomain().getCodeSource().getLocation().toURI());
        Path engine = Files.createDirectories(classes.resolve("bin").resolve(Child.platform())).resolve("pulsar-iceberg-sink");
        Files.deleteIfExists(engine);
        Files.writeString(engine, "#!/bin/sh\ncd '" + dir + "'\necho $$ >pid\n" + script + "\n");

        config.setClusterName("standalone");
        config.setMaxPendingAsyncRequests(1);
        config.setFunctionDetails(SinkConfigUtils.convert(sink, new SinkConfigUtils.ExtractedSinkDetails(IcebergSink.class.getName(), "[B", null)));
        client = builder.build();
        runnable = new JavaInstanceRunnable(config, builder, client, null, null, null, new ClearTextSecretsProvider(), metrics, getClass().getClassLoader(), null);
        thread = new Thread(runnable);
        thread.start();
    }

    FunctionStatus status() {
        return runnable.getFunctionStatus().build();
    }

    List<String> troubles() {
        return status().getLatestSystemExceptionsList().stream().map(Instance::text).toList();
    }

    static String text(FunctionStatus.ExceptionInformation exception) {
        return exception.getExceptionString().replace("[" + Notice.class.getName() + "]: ", "");
    }

    /** Waits for the frame of that number among those that the shim sends. */
    JsonNode received(int number) throws Exception {
        while (true) {
            try (DataInputStream in = new DataInputStream(Files.newInputStream(dir.resolve("received")))) {
                byte[] frame = {};
                for (int i = 0; i <= number; i++) {
                    frame = new byte[in.readInt() + 1];
                    in.readFully(frame);
                }
                return IcebergSink.JSON.readTree(frame, 1, frame.length - 1);
            } catch (IOException incomplete) {
                Thread.sleep(5);
            }
        }
    }

    boolean engineLives() throws IOException {
        return ProcessHandle.of(Long.parseLong(Files.readString(dir.resolve("pid")).trim())).isPresent();
    }

    /** The test's own time limit ends a wait that is in vain. */
    static void await(Callable<Boolean> condition) throws Exception {
        while (!condition.call()) {
            Thread.sleep(5);
        }
    }

    /** Does as a worker does. */
    void stop() throws Exception {
        broker.close();
        if (thread != null) {
            thread.interrupt();
            thread.join(15_000);
            assertFalse(thread.isAlive());
            client.close();
        }
    }
}
