package pulsariceberg;

import java.io.IOException;
import java.security.GeneralSecurityException;
import java.security.InvalidKeyException;
import java.security.PrivateKey;
import java.security.spec.AlgorithmParameterSpec;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import javax.crypto.Cipher;
import org.apache.pulsar.client.api.ConsumerCryptoFailureAction;
import org.apache.pulsar.client.api.CryptoKeyReader;
import org.apache.pulsar.client.api.EncryptionKeyInfo;
import org.apache.pulsar.common.functions.ConsumerConfig;
import org.apache.pulsar.common.functions.CryptoConfig;

/**
 * Opens the data keys of encrypted entries with each input's key reader. Private keys stay in the JVM.
 * An exception from a reader or a parser may quote a key, so only its class is given.
 */
final class DataKeys {
    /** A data key, encrypted for the holder of one private key. */
    record Wrapped(String name, byte[] value, Map<String, String> metadata) {}

    private record Input(CryptoKeyReader reader, boolean waits) {}

    private final Map<String, Input> inputs = new HashMap<>();
    /** The client's MessageCryptoBc, which parses keys and registers Bouncy Castle. Null if no input has keys. */
    private final Object crypto;

    DataKeys(Map<String, ConsumerConfig> specs, ClassLoader client) throws IOException {
        for (Map.Entry<String, ConsumerConfig> spec : specs.entrySet()) {
            CryptoConfig config = spec.getValue().getCryptoConfig();
            if (config != null) {
                ConsumerCryptoFailureAction action = Objects.requireNonNullElse(config.getConsumerCryptoFailureAction(), ConsumerCryptoFailureAction.FAIL);
                inputs.put(spec.getKey(), new Input(newReader(spec.getKey(), config), action == ConsumerCryptoFailureAction.FAIL));
            }
        }
        crypto = inputs.isEmpty() ? null : newCrypto(client);
    }

    private static CryptoKeyReader newReader(String input, CryptoConfig config) throws IOException {
        String name = config.getCryptoKeyReaderClassName();
        try {
            return Class.forName(name).asSubclass(CryptoKeyReader.class).getConstructor(Map.class).newInstance(config.getCryptoKeyReaderConfig());
        } catch (ReflectiveOperationException | ClassCastException | LinkageError e) {
            throw new IOException("inputSpecs." + input + ".cryptoConfig: cannot make a " + name + " (" + rootOf(e)
                    + "): it must be a CryptoKeyReader in the NAR, whose public constructor takes cryptoKeyReaderConfig as a Map");
        }
    }

    private static Object newCrypto(ClassLoader client) throws IOException {
        try {
            Class<?> type = Class.forName("org.apache.pulsar.client.impl.crypto.MessageCryptoBc", true, client);
            return type.getConstructor(String.class, boolean.class).newInstance("pulsar-iceberg", false);
        } catch (ReflectiveOperationException | LinkageError e) {
            throw new IOException("the worker cannot decrypt (" + e + "): put pulsar-client-messagecrypto-bc and Bouncy Castle on its class path");
        }
    }

    byte[] unwrap(String name, List<Wrapped> keys) throws Refusal, IOException {
        Input input = inputs.get(name);
        if (input == null) {
            throw new Refusal(Refusal.Kind.NO_KEYS, name + " has no cryptoConfig");
        }
        List<String> causes = new ArrayList<>();
        boolean waits = input.waits;
        for (Wrapped key : keys) {
            EncryptionKeyInfo found;
            try {
                found = input.reader.getPrivateKey(key.name, Objects.requireNonNullElse(key.metadata, Map.of()));
            } catch (RuntimeException e) {
                // A reader that fails has not said that the key is missing.
                waits = true;
                causes.add("the key reader failed on " + key.name + " (" + rootOf(e) + ")");
                continue;
            }
            if (found == null || found.getKey() == null) {
                causes.add("the key reader has no private key " + key.name);
                continue;
            }
            try {
                return open(key.value, found.getKey());
            } catch (GeneralSecurityException | RuntimeException e) {
                waits |= e instanceof Internals.Unsupported;
                causes.add("the private key " + key.name + " does not open it (" + rootOf(e) + ")");
            }
        }
        String cause = String.join(", and ", causes);
        if (waits) {
            throw new IOException(cause + ": give the reader that key, or set consumerCryptoFailureAction: DISCARD to reject such messages");
        }
        throw new Refusal(Refusal.Kind.DISCARD, cause);
    }

    /** The ciphers are those that Pulsar's clients wrap with. */
    private byte[] open(byte[] wrapped, byte[] pem) throws GeneralSecurityException {
        PrivateKey key = (PrivateKey) Internals.call(crypto, "loadPrivateKey", pem);
        if (key == null) {
            throw new InvalidKeyException();
        }
        Cipher cipher;
        if (key.getAlgorithm().equals("RSA")) {
            cipher = Cipher.getInstance("RSA/NONE/OAEPWithSHA1AndMGF1Padding", "BC");
            cipher.init(Cipher.DECRYPT_MODE, key);
        } else {
            cipher = Cipher.getInstance("ECIES", "BC");
            cipher.init(Cipher.DECRYPT_MODE, key, (AlgorithmParameterSpec) Internals.call(crypto, "createIESParameterSpec"));
        }
        return cipher.doFinal(wrapped);
    }

    private static String rootOf(Throwable failure) {
        Throwable root = failure;
        while (root.getCause() != null) {
            root = root.getCause();
        }
        return root.getClass().getName();
    }
}
