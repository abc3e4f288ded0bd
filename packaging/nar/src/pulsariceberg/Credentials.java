package pulsariceberg;

import java.io.IOException;
import java.net.URI;
import java.security.GeneralSecurityException;
import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import javax.naming.AuthenticationException;
import org.apache.pulsar.client.api.Authentication;
import org.apache.pulsar.client.api.AuthenticationDataProvider;
import org.apache.pulsar.client.api.PulsarClient;
import org.apache.pulsar.client.api.PulsarClientException;
import org.apache.pulsar.common.api.AuthData;

/** Runs the worker's auth plugin for the engine's connections, in the steps that Java's client takes for its own. */
final class Credentials {
    /** A provider is needed only until its connection has signed in, and the engine does not say when that is. */
    static final int MOST_CONNECTIONS = 1000;

    private final Authentication plugin;
    private final String parameters;
    private final String firstHost;
    private final Map<String, AuthenticationDataProvider> providers = new LinkedHashMap<>();

    Credentials(Authentication plugin, String parameters, String serviceUrl) {
        this.plugin = plugin;
        this.parameters = parameters;
        firstHost = serviceUrl.replaceFirst(".*//([^:,/]*).*", "$1");
    }

    static Credentials of(PulsarClient client) {
        Object settings = Internals.call(client, "getConfiguration");
        Authentication plugin = (Authentication) Internals.call(settings, "getAuthentication");
        return new Credentials(plugin, (String) Internals.call(settings, "getAuthParams"), (String) Internals.call(settings, "getServiceUrl"));
    }

    String method() {
        return plugin.getAuthMethodName();
    }

    /** challenge is null in a connection's first step. */
    byte[] signIn(String connection, String host, byte[] challenge) throws PulsarClientException, AuthenticationException {
        if (challenge == null || Arrays.equals(challenge, AuthData.REFRESH_AUTH_DATA_BYTES)) {
            keep(connection, plugin.getAuthData(host));
        }
        AuthData step = challenge == null ? AuthData.INIT_AUTH_DATA : AuthData.of(challenge);
        return providerOf(connection).authenticate(step).getBytes();
    }

    private synchronized void keep(String connection, AuthenticationDataProvider provider) {
        providers.remove(connection);
        providers.put(connection, provider);
        if (providers.size() > MOST_CONNECTIONS) {
            providers.remove(providers.keySet().iterator().next());
        }
    }

    private synchronized AuthenticationDataProvider providerOf(String connection) throws AuthenticationException {
        AuthenticationDataProvider provider = providers.get(connection);
        if (provider == null) {
            throw new AuthenticationException("the broker has challenged a connection that is not signing in");
        }
        return provider;
    }

    /** Returns the chain and the key in PEM, or nothing. */
    String certificate() throws IOException, GeneralSecurityException {
        AuthenticationDataProvider provider = plugin.getAuthData(firstHost);
        if (!provider.hasDataForTls()) {
            return "";
        }
        if (provider.getTlsKeyStoreParams() != null) {
            return Pem.of(provider.getTlsKeyStoreParams());
        }
        if (provider.getTlsCertificates() == null || provider.getTlsPrivateKey() == null) {
            return "";
        }
        return Pem.of(provider.getTlsCertificates(), provider.getTlsPrivateKey());
    }

    Map<String, String> headers(String url) throws Exception {
        Map<String, String> headers = new HashMap<>();
        AuthenticationDataProvider provider = plugin.getAuthData(URI.create(url).getHost());
        if (!provider.hasDataForHttp()) {
            return headers;
        }
        // SASL first trades tokens with the server at that URL.
        CompletableFuture<Map<String, String>> stage = new CompletableFuture<>();
        plugin.authenticationStage(url, provider, null, stage);
        Set<Map.Entry<String, String>> signed = plugin.newRequestHeader(url, provider, stage.get(30, TimeUnit.SECONDS));
        if (signed != null) {
            signed.forEach(header -> headers.put(header.getKey(), header.getValue()));
        }
        return headers;
    }

    /** A plugin's error may quote its parameters. */
    String hide(String text) {
        return parameters == null || parameters.isBlank() ? text : text.replace(parameters, "***");
    }
}
