package pulsariceberg;

import com.fasterxml.jackson.core.type.TypeReference;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.regex.Pattern;
import java.util.regex.PatternSyntaxException;

/** Answers the engine's requests for what only Java can do. Each has a thread, so a slow plugin holds up no other. */
final class Requests {
    /** Where an answer goes. */
    interface Reply {
        void send(byte[] answer) throws IOException;
    }

    private static final TypeReference<Map<String, String>> STRINGS = new TypeReference<>() {};

    private final Credentials credentials;
    private final DataKeys keys;
    private final ExecutorService threads;

    /** Plugins expect the class loader that the client's own threads have. */
    Requests(Credentials credentials, DataKeys keys, ClassLoader client) {
        this.credentials = credentials;
        this.keys = keys;
        threads = Executors.newCachedThreadPool(work -> {
            Thread thread = new Thread(work, "pulsar-iceberg-request");
            thread.setDaemon(true);
            thread.setContextClassLoader(client);
            return thread;
        });
    }

    void answer(JsonNode request, Reply reply) {
        threads.submit(() -> {
            reply.send(IcebergSink.JSON.writeValueAsBytes(answer(request)));
            return null;
        });
    }

    private ObjectNode answer(JsonNode request) {
        ObjectNode answer = IcebergSink.JSON.createObjectNode().put("id", request.path("id").asLong());
        try {
            serve(request, answer);
        } catch (Refusal e) {
            answer.put("error", e.getMessage()).put("refusal", e.kind.name());
        } catch (Exception | LinkageError e) {
            answer.put("error", credentials.hide(e.getClass() == IOException.class && e.getMessage() != null ? e.getMessage() : e.toString()));
        }
        return answer;
    }

    private void serve(JsonNode request, ObjectNode answer) throws Exception {
        String kind = request.path("kind").asText();
        switch (kind) {
            case "signIn" -> {
                String host = request.path("host").asText();
                answer.put("method", credentials.method());
                answer.put("data", credentials.signIn(request.path("connection").asText(), host, request.path("data").binaryValue()));
            }
            case "certificate" -> answer.put("data", credentials.certificate().getBytes(StandardCharsets.US_ASCII));
            case "headers" -> answer.set("headers", IcebergSink.JSON.valueToTree(credentials.headers(request.path("url").asText())));
            case "unwrap" -> answer.put("data", keys.unwrap(request.path("input").asText(), wrapped(request.path("keys"))));
            case "match" -> match(request.path("pattern").asText(), request.path("names"), answer.putArray("names"));
            default -> throw new Refusal(Refusal.Kind.FATAL, "the shim has no request " + kind);
        }
    }

    private static List<DataKeys.Wrapped> wrapped(JsonNode keys) throws IOException {
        List<DataKeys.Wrapped> all = new ArrayList<>();
        for (JsonNode key : keys) {
            Map<String, String> metadata = IcebergSink.JSON.convertValue(key.get("metadata"), STRINGS);
            all.add(new DataKeys.Wrapped(key.path("name").asText(), key.path("value").binaryValue(), metadata));
        }
        return all;
    }

    private static void match(String expression, JsonNode names, ArrayNode matched) throws Refusal {
        Pattern pattern;
        try {
            pattern = Pattern.compile(expression);
        } catch (PatternSyntaxException e) {
            throw new Refusal(Refusal.Kind.FATAL, "the topics' pattern " + expression + " is not a regular expression: " + e.getDescription());
        }
        for (JsonNode name : names) {
            if (pattern.matcher(name.asText()).matches()) {
                matched.add(name);
            }
        }
    }

    void close() {
        threads.shutdownNow();
    }
}
