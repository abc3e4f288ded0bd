package pulsariceberg;

import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.Key;
import java.security.KeyStore;
import java.security.KeyStoreException;
import java.security.cert.Certificate;
import java.util.Base64;
import java.util.Collections;
import java.util.Objects;
import javax.net.ssl.TrustManager;
import javax.net.ssl.TrustManagerFactory;
import javax.net.ssl.X509TrustManager;
import org.apache.pulsar.client.api.KeyStoreParams;

/** Java's certificates and keys, in the form that the engine reads. */
final class Pem {
    private Pem() {}

    static String of(Certificate[] chain, Key key) throws GeneralSecurityException {
        if (key.getEncoded() == null) {
            throw new KeyStoreException("the private key cannot leave its store: give the sink a certificate in PEM files");
        }
        return of(chain) + block("PRIVATE KEY", key.getEncoded());
    }

    /** Returns the first key of a keystore, with its chain. */
    static String of(KeyStoreParams params) throws IOException, GeneralSecurityException {
        KeyStore store = KeyStore.getInstance(Objects.requireNonNullElse(params.getKeyStoreType(), "JKS"));
        char[] password = Objects.requireNonNullElse(params.getKeyStorePassword(), "").toCharArray();
        try (InputStream in = Files.newInputStream(Path.of(params.getKeyStorePath()))) {
            store.load(in, password);
        }
        for (String alias : Collections.list(store.aliases())) {
            if (store.entryInstanceOf(alias, KeyStore.PrivateKeyEntry.class)) {
                return of(store.getCertificateChain(alias), store.getKey(alias, password));
            }
        }
        throw new KeyStoreException(params.getKeyStorePath() + " holds no private key");
    }

    /** Returns what the JVM trusts: the store that javax.net.ssl.trustStore names, or else its cacerts. */
    static String ofTrustStore() throws GeneralSecurityException {
        TrustManagerFactory factory = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
        factory.init((KeyStore) null);
        for (TrustManager manager : factory.getTrustManagers()) {
            if (manager instanceof X509TrustManager x509 && x509.getAcceptedIssuers().length > 0) {
                return of(x509.getAcceptedIssuers());
            }
        }
        throw new KeyStoreException("the JVM trusts no certificate");
    }

    private static String of(Certificate[] certificates) throws GeneralSecurityException {
        StringBuilder text = new StringBuilder();
        for (Certificate certificate : certificates) {
            text.append(block("CERTIFICATE", certificate.getEncoded()));
        }
        return text.toString();
    }

    private static String block(String type, byte[] bytes) {
        String lines = Base64.getMimeEncoder(64, new byte[] {'\n'}).encodeToString(bytes);
        return "-----BEGIN " + type + "-----\n" + lines + "\n-----END " + type + "-----\n";
    }
}
