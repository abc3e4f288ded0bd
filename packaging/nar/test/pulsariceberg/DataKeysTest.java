package pulsariceberg;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.io.StringWriter;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.KeyPair;
import java.security.KeyPairGenerator;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.pulsar.client.api.ConsumerCryptoFailureAction;
import org.apache.pulsar.client.api.CryptoKeyReader;
import org.apache.pulsar.client.impl.DefaultCryptoKeyReader;
import org.apache.pulsar.client.impl.crypto.MessageCryptoBc;
import org.apache.pulsar.common.api.proto.MessageMetadata;
import org.apache.pulsar.common.functions.ConsumerConfig;
import org.apache.pulsar.common.functions.CryptoConfig;
import org.bouncycastle.openssl.jcajce.JcaPEMWriter;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Each data key here is wrapped by the code that a Java producer runs. */
final class DataKeysTest {
    private final MessageCryptoBc producer = new MessageCryptoBc("producer", true);

    @TempDir
    private Path dir;

    private static String pem(Object key) throws IOException {
        StringWriter text = new StringWriter();
        try (JcaPEMWriter writer = new JcaPEMWriter(text)) {
            writer.writeObject(key);
        }
        return text.toString();
    }

    /** Writes NAME.key and NAME.pub. */
    private void generate(String name, String algorithm) throws Exception {
        KeyPair pair = KeyPairGenerator.getInstance(algorithm, "BC").generateKeyPair();
        Files.writeString(dir.resolve(name + ".key"), pem(pair.getPrivate()));
        Files.writeString(dir.resolve(name + ".pub"), pem(pair.getPublic()));
    }

    private DataKeys.Wrapped wrap(String name) throws IOException {
        CryptoKeyReader reader = DefaultCryptoKeyReader.builder().defaultPublicKey(dir.resolve(name + ".pub").toUri().toString()).build();
        MessageMetadata metadata = new MessageMetadata();
        producer.encrypt(Set.of(name), reader, () -> metadata, ByteBuffer.allocate(1), ByteBuffer.allocate(64));
        return new DataKeys.Wrapped(name, metadata.getEncryptionKeyAt(0).getValue(), null);
    }

    /** The reader knows the one key k. */
    private DataKeys keys(ConsumerCryptoFailureAction action) throws IOException {
        CryptoConfig crypto = CryptoConfig.builder().cryptoKeyReaderClassName(KeyFiles.class.getName())
                .cryptoKeyReaderConfig(Map.of("k", dir.resolve("k.key").toString())).consumerCryptoFailureAction(action).build();
        return new DataKeys(Map.of("t", ConsumerConfig.builder().cryptoConfig(crypto).build()), getClass().getClassLoader());
    }

    @ParameterizedTest
    @ValueSource(strings = {"RSA", "ECDSA"})
    void anyOneOfAnEntrysKeysOpensIt(String algorithm) throws Exception {
        generate("another", algorithm);
        generate("k", algorithm);
        assertArrayEquals(producer.getEncryptionKey().getEncoded(), keys(null).unwrap("t", List.of(wrap("another"), wrap("k"))));
    }

    @Test
    void aMissingKeyIsWaitedForUnlessTheInputSaysToGoOn() throws Exception {
        generate("k", "RSA");
        List<DataKeys.Wrapped> wrapped = List.of(wrap("k"));
        Path away = Files.move(dir.resolve("k.key"), dir.resolve("away"));
        for (ConsumerCryptoFailureAction action : List.of(ConsumerCryptoFailureAction.DISCARD, ConsumerCryptoFailureAction.CONSUME)) {
            assertEquals(Refusal.Kind.DISCARD, assertThrows(Refusal.class, () -> keys(action).unwrap("t", wrapped)).kind);
        }
        DataKeys waiting = keys(ConsumerCryptoFailureAction.FAIL);
        assertTrue(assertThrows(IOException.class, () -> waiting.unwrap("t", wrapped)).getMessage().startsWith("the key reader has no private key k"));
        Files.move(away, dir.resolve("k.key"));
        assertArrayEquals(producer.getEncryptionKey().getEncoded(), waiting.unwrap("t", wrapped));
    }

    @Test
    void aReaderThatFailsIsWaitedForWhateverTheInputSays() throws Exception {
        Files.createDirectory(dir.resolve("k.key"));
        List<DataKeys.Wrapped> wrapped = List.of(new DataKeys.Wrapped("k", new byte[1], Map.of()));
        IOException outage = assertThrows(IOException.class, () -> keys(ConsumerCryptoFailureAction.DISCARD).unwrap("t", wrapped));
        assertTrue(outage.getMessage().startsWith("the key reader failed on k (java.io.IOException)"));
    }

    @Test
    void aWrongKeyIsNamedAndNotQuoted() throws Exception {
        generate("k", "RSA");
        List<DataKeys.Wrapped> wrapped = List.of(wrap("k"));
        generate("k", "RSA");
        String another = Files.readString(dir.resolve("k.key"));
        for (String key : List.of(another, "hunter2", "-----BEGIN hunter2-----\n-----END hunter2-----\n")) {
            Files.writeString(dir.resolve("k.key"), key);
            String cause = assertThrows(IOException.class, () -> keys(null).unwrap("t", wrapped)).getMessage();
            assertTrue(cause.startsWith("the private key k does not open it"), cause);
            assertFalse(cause.contains("hunter2"));
        }
    }
}
