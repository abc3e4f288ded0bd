package pulsariceberg;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.IOException;
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import org.apache.pulsar.client.api.Consumer;
import org.apache.pulsar.client.api.Message;
import org.apache.pulsar.client.api.MessageId;
import org.apache.pulsar.client.api.PulsarClient;
import org.apache.pulsar.client.api.Reader;
import org.apache.pulsar.common.schema.SchemaInfo;
import org.apache.pulsar.io.core.SinkContext;

/** Answers the engine's questions with the runtime's own client, so that the engine needs no credentials. */
final class Requests {
    private static final int TIMEOUT_SECONDS = 30;

    private final SinkContext context;
    private final PulsarClient client;
    private final Child child;
    /** A reader's name starts with this, for brokers that tie such names to roles. */
    private final String subscription;
    private final ExecutorService threads = Executors.newCachedThreadPool();

    Requests(SinkContext context, Child child, String subscription) {
        this.context = context;
        this.client = context.getPulsarClient();
        this.child = child;
        this.subscription = subscription;
    }

    void answer(JsonNode request) {
        threads.submit(() -> {
            Thread.currentThread().setContextClassLoader(client.getClass().getClassLoader());
            ObjectNode answer = IcebergSink.JSON.createObjectNode().put("id", request.get("id").asLong());
            try {
                String topic = request.get("topic").asText();
                byte[] argument = request.has("argument") ? request.get("argument").binaryValue() : null;
                switch (request.get("kind").asText()) {
                    case "schema" -> schema(topic, argument, answer);
                    case "cursor" -> answer.put("cursor", cursor(topic).toString());
                    case "redeliver" -> consumer(topic).redeliverUnacknowledgedMessages();
                    default -> peek(topic, argument == null ? MessageId.earliest : MessageId.fromByteArray(argument), answer);
                }
            } catch (Exception | LinkageError e) {
                answer.put("error", e.toString());
            }
            child.send('A', IcebergSink.JSON.writeValueAsBytes(answer));
            return null;
        });
    }

    /**
     * The public API gives a schema only with a message, and from a cache that outlives a deleted topic.
     * So this calls the client's look-up service, whose classes a sink cannot name.
     */
    private void schema(String topic, byte[] version, ObjectNode answer) throws Exception {
        ClassLoader loader = client.getClass().getClassLoader();
        Class<?> topicName = Class.forName("org.apache.pulsar.common.naming.TopicName", true, loader);
        Object reply = Class.forName("org.apache.pulsar.client.impl.LookupService", true, loader)
                .getMethod("getSchema", topicName, byte[].class)
                .invoke(client.getClass().getMethod("getLookup").invoke(client), topicName.getMethod("get", String.class).invoke(null, topic), version);
        Optional<?> found = (Optional<?>) ((CompletableFuture<?>) reply).get(TIMEOUT_SECONDS, TimeUnit.SECONDS);
        if (found.orElse(null) instanceof SchemaInfo info) {
            answer.putObject("schema")
                    .put("type", info.getType().name())
                    .put("bytes", info.getSchema())
                    .set("properties", IcebergSink.JSON.valueToTree(info.getProperties()));
        }
    }

    /** Returns the runtime's consumer of one topic partition. */
    private Consumer<?> consumer(String topic) throws ReflectiveOperationException {
        Method find = context.getClass().getDeclaredMethod("getConsumer", String.class, int.class);
        find.setAccessible(true);
        return (Consumer<?>) find.invoke(context, topic, 0);
    }

    private Position cursor(String topic) throws Exception {
        Consumer<?> consumer = consumer(topic);
        Object reply = consumer.getClass().getMethod("internalGetLastMessageIdAsync").invoke(consumer);
        Object answer = ((CompletableFuture<?>) reply).get(TIMEOUT_SECONDS, TimeUnit.SECONDS);
        Field acked = answer.getClass().getDeclaredField("markDeletePosition");
        acked.setAccessible(true);
        return Position.of((MessageId) acked.get(answer));
    }

    private void peek(String topic, MessageId from, ObjectNode answer) throws IOException {
        try (Reader<byte[]> reader = client.newReader().topic(topic).subscriptionRolePrefix(subscription)
                .startMessageId(from).startMessageIdInclusive().receiverQueueSize(1).create()) {
            if (!reader.hasMessageAvailable()) {
                return;
            }
            Message<byte[]> message = reader.readNext(TIMEOUT_SECONDS, TimeUnit.SECONDS);
            if (message == null) {
                throw new IOException("no message came from " + topic + " at " + from);
            }
            Position p = Position.of(message.getMessageId());
            answer.putObject("message").put("position", p.toString()).put("publish-time", message.getPublishTime());
        }
    }

    void close() {
        threads.shutdownNow();
    }
}
