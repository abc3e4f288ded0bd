package pulsariceberg;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.io.ByteArrayInputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import java.util.Base64;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import javax.naming.AuthenticationException;
import org.apache.pulsar.client.api.Authentication;
import org.apache.pulsar.client.api.AuthenticationDataProvider;
import org.apache.pulsar.client.impl.auth.AuthenticationDisabled;
import org.apache.pulsar.client.impl.auth.AuthenticationKeyStoreTls;
import org.apache.pulsar.client.impl.auth.AuthenticationTls;
import org.apache.pulsar.common.api.AuthData;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

final class CredentialsTest {
    /** Signs in by several steps, as SASL does. Each answer names its provider, its step and its challenge. */
    private static final class Stepwise extends AuthenticationDisabled {
        private static final long serialVersionUID = 1;

        private int providers;

        @Override
        public AuthenticationDataProvider getAuthData(String host) {
            String name = host + "#" + ++providers;
            return new AuthenticationDataProvider() {
                private static final long serialVersionUID = 1;

                private int steps;

                @Override
                public AuthData authenticate(AuthData challenge) {
                    return AuthData.of((name + " " + ++steps + " " + new String(challenge.getBytes(), UTF_8)).getBytes(UTF_8));
                }

                @Override
                public boolean hasDataForHttp() {
                    return true;
                }
            };
        }

        @Override
        public void authenticationStage(String url, AuthenticationDataProvider provider, Map<String, String> before, CompletableFuture<Map<String, String>> done) {
            done.complete(Map.of("Traded-At", url));
        }

        @Override
        public Set<Map.Entry<String, String>> newRequestHeader(String url, AuthenticationDataProvider provider, Map<String, String> traded) {
            return traded.entrySet();
        }
    }

    private final Credentials stepwise = of(new Stepwise());

    private static Credentials of(Authentication plugin) {
        return new Credentials(plugin, null, "pulsar+ssl://one:6651,two:6651");
    }

    private String step(String connection, String challenge) throws Exception {
        return new String(stepwise.signIn(connection, "broker", challenge == null ? null : challenge.getBytes(UTF_8)), UTF_8);
    }

    @Test
    void eachConnectionHasAProviderUntilItIsRefreshed() throws Exception {
        assertEquals("broker#1 1 PulsarAuthInit", step("a", null));
        assertEquals("broker#2 1 PulsarAuthInit", step("b", null));
        assertEquals("broker#1 2 nonce", step("a", "nonce"));
        assertEquals("broker#3 1 PulsarAuthRefresh", step("a", "PulsarAuthRefresh"));
        assertEquals("broker#3 2 ", step("a", ""));
        assertEquals("broker#2 2 nonce", step("b", "nonce"));
    }

    @Test
    void anOldConnectionIsForgottenAndCanStillBeRefreshed() throws Exception {
        for (int i = 0; i <= Credentials.MOST_CONNECTIONS; i++) {
            step("c" + i, null);
        }
        assertThrows(AuthenticationException.class, () -> step("c0", "nonce"));
        assertEquals("broker#2 2 nonce", step("c1", "nonce"));
        assertEquals("broker#1002 1 PulsarAuthRefresh", step("c0", "PulsarAuthRefresh"));
    }

    @Test
    void headersFollowThePluginsOwnExchange() throws Exception {
        assertEquals(Map.of("Traded-At", "https://broker:8443/admin"), stepwise.headers("https://broker:8443/admin"));
        assertEquals(Map.of(), of(new AuthenticationDisabled()).headers("http://broker/admin"));
    }

    @Test
    void aCertificateComesFromAKeystoreOrFromFiles(@TempDir Path dir) throws Exception {
        Path file = dir.resolve("sink.jks");
        String keytool = Path.of(System.getProperty("java.home"), "bin", "keytool").toString();
        assertEquals(0, new ProcessBuilder(keytool, "-genkeypair", "-keyalg", "EC", "-alias", "sink", "-dname", "CN=sink",
                "-keystore", file.toString(), "-storetype", "JKS", "-storepass", "password", "-keypass", "password").start().waitFor());
        KeyStore store = KeyStore.getInstance(file.toFile(), "password".toCharArray());

        String pem = of(new AuthenticationKeyStoreTls("JKS", file.toString(), "password")).certificate();
        int split = pem.indexOf("-----BEGIN PRIVATE KEY-----");
        String certificate = pem.substring(0, split);
        String key = pem.substring(split);
        assertEquals(store.getCertificate("sink"), CertificateFactory.getInstance("X.509").generateCertificate(new ByteArrayInputStream(certificate.getBytes(UTF_8))));
        assertArrayEquals(store.getKey("sink", "password".toCharArray()).getEncoded(), Base64.getMimeDecoder().decode(key.replaceAll("-----.*-----", "")));

        Path certificateFile = Files.writeString(dir.resolve("sink.pem"), certificate);
        Path keyFile = Files.writeString(dir.resolve("sink.key"), key);
        assertEquals(pem, of(new AuthenticationTls(certificateFile.toString(), keyFile.toString())).certificate());
    }
}
