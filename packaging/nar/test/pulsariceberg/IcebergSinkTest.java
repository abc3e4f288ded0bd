package pulsariceberg;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static pulsariceberg.Instance.await;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.lang.reflect.Proxy;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.apache.pulsar.client.impl.auth.AuthenticationToken;
import org.apache.pulsar.common.functions.ConsumerConfig;
import org.apache.pulsar.common.functions.CryptoConfig;
import org.apache.pulsar.io.core.SinkContext;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The shim as the runtime and the engine see it. */
final class IcebergSinkTest {
    private static final String COMMAND = "sun.java.command";

    private final String command = System.getProperty(COMMAND);
    private Instance instance;

    @BeforeEach
    void make(@TempDir Path dir) throws IOException {
        instance = new Instance(dir);
    }

    @AfterEach
    void stop() throws Exception {
        System.setProperty(COMMAND, command);
        instance.stop();
    }

    @Test
    void theRuntimeMakesNoConsumerAndGetsItsDetailsBack() throws Exception {
        instance.start(Instance.LIVES, "N{\"received\": 1}");
        await(() -> instance.status().getNumReceived() == 1);
        assertNull(instance.broker.accept());
        assertEquals("", instance.config.getFunctionDetails().getSource().getClassName());
    }

    @Test
    void aStopLetsTheEngineEndByItself() throws Exception {
        instance.start(Instance.LIVES);
        await(() -> Files.exists(instance.dir.resolve("started")));
        instance.stop();
        assertTrue(Files.exists(instance.dir.resolve("stopped")));
        assertFalse(instance.engineLives());
    }

    @Test
    void anEngineThatIgnoresAStopIsKilled() throws Exception {
        instance.start("trap '' TERM; touch started; exec sleep 60");
        await(() -> Files.exists(instance.dir.resolve("started")));
        instance.stop();
        assertFalse(instance.engineLives());
    }

    @Test
    void countsAreTheEngines() throws Exception {
        instance.start(Instance.LIVES, "N{\"received\": 700, \"written\": 600}", "M{\"iceberg_commits\": 2}",
                "N{\"received\": 300, \"written\": 397, \"rejects\": 3, \"reject\": \"3 rejects\"}", "Twaiting for the catalog");
        await(() -> instance.troubles().equals(List.of("waiting for the catalog")));
        assertEquals(1000, instance.status().getNumReceived());
        assertEquals(997, instance.status().getNumSuccessfullyProcessed());
        assertEquals("3 rejects", Instance.text(instance.status().getLatestSinkExceptions(0)));
        assertTrue(instance.status().getLastInvocationTime() > 0);
        assertEquals(1000, instance.runnable.getMetrics().getReceivedTotal1Min());
        assertEquals(2, instance.runnable.getMetrics().getUserMetricsMap().get("user_metric_iceberg_commits_sum"));
        assertEquals(List.of(3.0), samples("pulsar_sink_sink_exceptions_total"));
    }

    @Test
    void aNoticeThatIsNoLongerListedLeavesNoSeries() throws Exception {
        instance.start(Instance.LIVES, IntStream.range(0, 11).mapToObj(i -> "Ttrouble " + i).toArray(String[]::new));
        await(() -> instance.runnable.getMetrics().getSystemExceptionsTotal() == 11);
        String metrics = instance.runnable.getStatsAsString();
        assertTrue(metrics.contains("pulsar_sink_system_exceptions_total"));
        assertFalse(metrics.contains("trouble 0"));
    }

    private List<Double> samples(String name) {
        return Collections.list(instance.metrics.metricFamilySamples()).stream().flatMap(family -> family.samples.stream())
                .filter(sample -> sample.name.equals(name)).map(sample -> sample.value).toList();
    }

    @Test
    void aFailureIsShownOnceTheEngineHasEnded() throws Exception {
        instance.start(Instance.LIVES, "Fthe config is wrong");
        await(() -> instance.troubles().equals(List.of("the config is wrong")));
        assertFalse(instance.engineLives());
        assertTrue(instance.thread.isAlive());
    }

    @Test
    void aCrashIsShownAndThenEndsTheInstance() throws Exception {
        instance.start("echo 'panic: at the disco' >&2; exit 2");
        String cause = "the engine exited with status 2 panic: at the disco";
        await(() -> instance.troubles().equals(List.of(cause)));
        instance.thread.join();
        assertEquals(cause, instance.runnable.getDeathException().getMessage());
    }

    @Test
    void localrunEndsAtOnce() throws Exception {
        System.setProperty(COMMAND, "org.apache.pulsar.functions.LocalRunner --sinkConfig {}");
        instance.start("kill -9 $$");
        instance.thread.join(9_000);
        assertTrue(instance.runnable.getDeathException().getMessage().startsWith("the engine was killed (SIGKILL)"));
    }

    @Test
    void aKeyReaderThatCannotBeMadeIsShown() throws Exception {
        encrypt("example.Absent");
        instance.start(Instance.LIVES);
        await(() -> !instance.troubles().isEmpty());
        assertTrue(instance.troubles().get(0).startsWith("inputSpecs.events.cryptoConfig: cannot make a example.Absent"));
        assertFalse(Files.exists(instance.dir.resolve("pid")));
    }

    private void encrypt(String reader) {
        CryptoConfig crypto = CryptoConfig.builder().cryptoKeyReaderClassName(reader).cryptoKeyReaderConfig(Map.of("k", "hunter2")).build();
        instance.sink.setInputSpecs(Map.of("events", ConsumerConfig.builder().cryptoConfig(crypto).build()));
    }

    @Test
    void anUnknownRuntimeIsRefused() {
        SinkContext other = (SinkContext) Proxy.newProxyInstance(getClass().getClassLoader(), new Class<?>[] {SinkContext.class}, (self, method, arguments) -> null);
        Exception refusal = assertThrows(Internals.Unsupported.class, () -> new IcebergSink().open(Map.of(), other));
        assertTrue(refusal.getMessage().contains("Pulsar 3.0 to 4.2"));
    }

    @Test
    void theHelloHasTheConfigAndTheWorkersConnection() throws Exception {
        encrypt(KeyFiles.class.getName());
        instance.sink.setSecrets(Map.of("PASSWORD", "open sesame"));
        instance.builder.authentication(AuthenticationToken.class.getName(), "token:abc");
        instance.start(Instance.LIVES);
        JsonNode hello = instance.received(0);
        assertEquals("db.events", hello.at("/sink/configs/tables/0").asText());
        assertEquals("open sesame", hello.at("/secrets/PASSWORD").asText());
        assertEquals(instance.url, hello.get("serviceUrl").asText());
        assertEquals(AuthenticationToken.class.getName(), hello.get("authPluginClassName").asText());
        assertEquals("token:abc", hello.get("authParams").asText());
        assertTrue(hello.get("webServiceUrl").isNull());
        assertFalse(hello.toString().contains("hunter2"));
    }

    @Test
    void aPluginWithNoParametersIsNamedAndSignsIn() throws Exception {
        instance.builder.authentication(new AuthenticationToken("abc"));
        instance.start(Instance.LIVES, "Q{\"id\": 7, \"kind\": \"signIn\", \"connection\": \"c\", \"host\": \"broker\", \"data\": null}");
        assertEquals(AuthenticationToken.class.getName(), instance.received(0).get("authPluginClassName").asText());
        assertTrue(instance.received(0).get("authParams").isNull());
        assertEquals("{\"id\":7,\"method\":\"token\",\"data\":\"YWJj\"}", instance.received(1).toString());
    }

    @Test
    @SuppressWarnings("deprecation") // the runtime calls enableTls
    void tlsWithNoTrustFileTrustsWhatTheJvmDoes() throws Exception {
        instance.builder.enableTls(true);
        instance.start(Instance.LIVES);
        JsonNode hello = instance.received(0);
        assertEquals(instance.url.replace("pulsar:", "pulsar+ssl:"), hello.get("serviceUrl").asText());
        Path trusted = Path.of(hello.get("tlsTrustCertsFilePath").asText());
        assertTrue(Files.readString(trusted).startsWith("-----BEGIN CERTIFICATE-----\n"));
        instance.stop();
        assertFalse(Files.exists(trusted));
    }
}
