package pulsariceberg;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import org.apache.pulsar.client.api.CryptoKeyReader;
import org.apache.pulsar.client.api.EncryptionKeyInfo;

/**
 * A key reader for an input's cryptoConfig. A worker takes only one with a constructor for a map, and Pulsar has none.
 * A file is read each time that its key is wanted, so a key can be added while the sink waits for it.
 */
public final class KeyFiles implements CryptoKeyReader {
    private static final long serialVersionUID = 1;

    private final HashMap<String, String> files = new HashMap<>();

    /** config has the path of a private key in PEM, by the name that producers give that key. */
    public KeyFiles(Map<String, Object> config) {
        config.forEach((name, path) -> files.put(name, (String) path));
    }

    @Override
    public EncryptionKeyInfo getPublicKey(String name, Map<String, String> metadata) {
        throw new UnsupportedOperationException("this reader is for consumers");
    }

    @Override
    public EncryptionKeyInfo getPrivateKey(String name, Map<String, String> metadata) {
        String path = files.get(name);
        try {
            return path == null ? null : new EncryptionKeyInfo(Files.readAllBytes(Path.of(path)), metadata);
        } catch (NoSuchFileException e) {
            return null;
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }
}
