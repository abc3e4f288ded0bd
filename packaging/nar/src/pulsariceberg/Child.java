package pulsariceberg;

import java.io.BufferedReader;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.net.URI;
import java.net.URL;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.concurrent.TimeUnit;
import org.slf4j.Logger;

/** The engine's process, and the frames on its standard input and output. */
final class Child {
    /** Names a directory to run the binary from, for when the NAR is unpacked on a noexec mount. */
    private static final String DIRECTORY = "pulsar.iceberg.bin.dir";

    /** A worker gives an instance 10 seconds to stop. */
    private static final int LAST_COMMIT_SECONDS = 8;

    record Frame(char kind, byte[] body) {}

    private final Process process;
    private final DataOutputStream out;
    private final DataInputStream in;
    private final Thread logs;
    private volatile String crash = "";

    private Child(Process process, Logger log) {
        this.process = process;
        out = new DataOutputStream(process.getOutputStream());
        in = new DataInputStream(process.getInputStream());
        logs = daemon("logs", () -> relayLogs(log));
    }

    static Thread daemon(String name, Runnable work) {
        Thread thread = new Thread(work, "pulsar-iceberg-" + name);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    /** Returns this machine's, as Go names it. */
    static String platform() {
        String os = System.getProperty("os.name").startsWith("Mac") ? "darwin" : "linux";
        String arch = System.getProperty("os.arch").replace("x86_64", "amd64").replace("aarch64", "arm64");
        return os + "-" + arch;
    }

    static Child start(Logger log) throws IOException {
        URL resource = Child.class.getResource("/bin/" + platform() + "/pulsar-iceberg-sink");
        if (resource == null) {
            throw new IOException("the NAR has no engine for " + platform() + ": run `make build` on such a machine");
        }
        String directory = System.getProperty(DIRECTORY);
        if (directory == null && resource.getProtocol().equals("file")) {
            return run(Path.of(URI.create(resource.toString())), log);
        }
        Path copy = Files.createTempFile(Path.of(directory != null ? directory : System.getProperty("java.io.tmpdir")), "pulsar-iceberg-sink-", "");
        copy.toFile().deleteOnExit();
        try (InputStream bytes = resource.openStream()) {
            Files.copy(bytes, copy, StandardCopyOption.REPLACE_EXISTING);
            return run(copy, log);
        } finally {
            // A program needs no name once it runs, and a JVM that is killed deletes nothing.
            copy.toFile().delete();
        }
    }

    private static Child run(Path binary, Logger log) throws IOException {
        binary.toFile().setExecutable(true);
        try {
            return new Child(new ProcessBuilder(binary.toString(), "pipe").start(), log);
        } catch (IOException e) {
            throw new IOException(e.getMessage() + ". If that directory is mounted noexec, add -D" + DIRECTORY + "=DIR to runtimeFlags", e);
        }
    }

    synchronized void send(char kind, byte[] body) throws IOException {
        out.writeInt(body.length);
        out.writeByte(kind);
        out.write(body);
        out.flush();
    }

    Frame receive() throws IOException {
        int length = in.readInt();
        char kind = (char) in.readUnsignedByte();
        byte[] body = new byte[length];
        in.readFully(body);
        return new Frame(kind, body);
    }

    private void relayLogs(Logger log) {
        try (BufferedReader lines = new BufferedReader(new InputStreamReader(process.getErrorStream(), StandardCharsets.UTF_8))) {
            for (String line = lines.readLine(); line != null; line = lines.readLine()) {
                if (line.contains("\"level\":\"INFO\"")) {
                    log.info("{}", line);
                } else if (line.contains("\"level\":\"WARN\"")) {
                    log.warn("{}", line);
                } else {
                    log.error("{}", line);
                }
                if (crash.isEmpty() && !line.startsWith("{")) {
                    crash = line;
                }
            }
        } catch (IOException e) {
            log.debug("the engine's log has ended", e);
        }
    }

    /** Says how a child ended that gave no cause of its own. */
    String describeEnd() {
        try {
            logs.join(2000);
            if (!process.waitFor(2, TimeUnit.SECONDS)) {
                return "the engine closed its pipe";
            }
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            return "the engine closed its pipe";
        }
        if (process.exitValue() == 128 + 9) {
            return "the engine was killed (SIGKILL): if the kernel did that, raise resources.ram";
        }
        return "the engine exited with status " + process.exitValue() + " " + crash;
    }

    /** Lets the engine make a last commit, and returns when it has ended. */
    void stop() {
        // Process.destroy would also close the pipes, which the engine takes for the end of the JVM.
        process.toHandle().destroy();
        if (!endsWithin(LAST_COMMIT_SECONDS)) {
            process.destroyForcibly();
            endsWithin(1);
        }
    }

    /** The runtime may have interrupted this thread, which must not cut the wait short. */
    private boolean endsWithin(int seconds) {
        return process.onExit().thenApply(ended -> true).completeOnTimeout(false, seconds, TimeUnit.SECONDS).join();
    }
}
