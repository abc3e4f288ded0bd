package pulsariceberg;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.Closeable;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.util.Map;
import org.apache.pulsar.client.api.Authentication;
import org.apache.pulsar.functions.api.Context;
import org.apache.pulsar.io.core.SinkContext;

/** The engine's first frame: the sink's config, its secrets, and how the runtime reaches Pulsar. */
final class Hello implements Closeable {
    private final SinkContext context;
    /** Null unless the JVM's trusted certificates have been written out. */
    private Path trusted;

    Hello(SinkContext context) {
        this.context = context;
    }

    byte[] encode(Map<String, Object> config) throws IOException {
        ObjectNode sink = IcebergSink.JSON.valueToTree(context.getSinkConfig());
        for (JsonNode input : sink.path("inputSpecs")) {
            // A key reader's settings may hold a private key, which the engine has no use for.
            if (input.get("cryptoConfig") instanceof ObjectNode crypto) {
                crypto.remove("cryptoKeyReaderConfig");
            }
        }
        sink.set("configs", IcebergSink.JSON.valueToTree(config));
        ObjectNode hello = connection(Internals.call(context.getPulsarClient(), "getConfiguration"));
        hello.set("sink", sink);
        hello.put("webServiceUrl", webServiceUrl());
        ObjectNode secrets = hello.putObject("secrets");
        sink.path("secrets").fieldNames().forEachRemaining(name -> {
            String value = context.getSecret(name);
            if (value != null) {
                secrets.put(name, value);
            }
        });
        return IcebergSink.JSON.writeValueAsBytes(hello);
    }

    private ObjectNode connection(Object settings) {
        ObjectNode connection = IcebergSink.JSON.createObjectNode();
        String url = (String) Internals.call(settings, "getServiceUrl");
        String trust = (String) Internals.call(settings, "getTlsTrustCertsFilePath");
        if ((boolean) Internals.call(settings, "isUseTls")) {
            // Java's client takes a flag in place of the scheme.
            url = url.replaceFirst("^pulsar://", "pulsar+ssl://");
            trust = trust == null || trust.isBlank() ? exportTrust() : trust;
        }
        connection.put("serviceUrl", url);
        connection.put("tlsTrustCertsFilePath", trust);
        connection.put("tlsAllowInsecureConnection", (boolean) Internals.call(settings, "isTlsAllowInsecureConnection"));
        connection.put("tlsHostnameVerificationEnable", (boolean) Internals.call(settings, "isTlsHostnameVerificationEnable"));
        // The plugin is named by what the client holds. One that was given as an object has no parameters, so the engine asks it to sign in.
        Authentication plugin = (Authentication) Internals.call(settings, "getAuthentication");
        if (plugin != null && !plugin.getAuthMethodName().equals("none")) {
            connection.put("authPluginClassName", plugin.getClass().getName());
            connection.put("authParams", (String) Internals.call(settings, "getAuthParams"));
        }
        return connection;
    }

    /** With no file of its own, the runtime's client trusts the JVM's keystore, which the engine cannot read. */
    private String exportTrust() {
        try {
            String certificates = Pem.ofTrustStore();
            trusted = Files.createTempFile("pulsar-iceberg-trust-", ".pem");
            return Files.writeString(trusted, certificates).toString();
        } catch (IOException | GeneralSecurityException e) {
            context.getLogger().warn("cannot give the engine the JVM's trusted certificates, so it trusts the host's: "
                    + "if the broker is refused, set configs.pulsar.tlsTrustCertsFilePath", e);
            return null;
        }
    }

    /** Returns null unless the worker has exposeAdminClientEnabled. */
    private String webServiceUrl() {
        try {
            return context instanceof Context whole && whole.getPulsarAdmin() != null ? whole.getPulsarAdmin().getServiceUrl() : null;
        } catch (IllegalStateException e) {
            return null;
        }
    }

    @Override
    public void close() throws IOException {
        if (trusted != null) {
            Files.deleteIfExists(trusted);
        }
    }
}
