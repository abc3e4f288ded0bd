import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.apache.pulsar.client.api.AuthenticationFactory;
import org.apache.pulsar.client.api.CompressionType;
import org.apache.pulsar.client.api.Producer;
import org.apache.pulsar.client.api.ProducerBuilder;
import org.apache.pulsar.client.api.PulsarClient;
import org.apache.pulsar.client.api.PulsarClientException;

/**
 * Its arguments are the broker, a token, a topic, a key's name, its public half, the first number, and how many rounds to send.
 * A round is ten numbered messages in a compressed batch, ten alone, and ten compressed and in chunks. One with no value comes last.
 */
public final class SendEncrypted {
  private static final int CHUNK_BYTES = 10_000;

  private SendEncrypted() {}

  public static void main(String[] args) throws PulsarClientException {
    try (PulsarClient client = PulsarClient.builder().serviceUrl(args[0]).authentication(AuthenticationFactory.token(args[1])).build()) {
      ProducerBuilder<byte[]> usual = client.newProducer().topic(args[2]).addEncryptionKey(args[3]).defaultCryptoKeyReader("file://" + args[4]).enableBatching(false);
      Producer<byte[]> batched = usual.clone().enableBatching(true).batchingMaxPublishDelay(1, TimeUnit.HOURS).compressionType(CompressionType.LZ4).create();
      Producer<byte[]> alone = usual.clone().create();
      Producer<byte[]> chunked = usual.clone().enableChunking(true).chunkMaxMessageSize(CHUNK_BYTES).compressionType(CompressionType.ZSTD).create();
      long seq = Long.parseLong(args[5]);
      for (int round = 0; round < Integer.parseInt(args[6]); round++) {
        for (Producer<byte[]> producer : List.of(batched, alone, chunked)) {
          List<CompletableFuture<?>> sent = new ArrayList<>();
          for (int i = 0; i < 10; i++, seq++) {
            // The keys spread each kind over the partitions.
            sent.add(producer.newMessage().key("k" + i).value(numbered(seq, producer == chunked ? 3 * CHUNK_BYTES : 30)).sendAsync());
          }
          producer.flush();
          sent.forEach(CompletableFuture::join);
        }
      }
      alone.newMessage().key("no-value").value(null).send();
    }
  }

  private static byte[] numbered(long seq, int noiseBytes) {
    byte[] noise = new byte[noiseBytes];
    new Random(seq).nextBytes(noise);
    return ("{\"seq\": " + seq + ", \"text\": \"" + Base64.getEncoder().encodeToString(noise) + "\"}").getBytes(StandardCharsets.UTF_8);
  }
}
