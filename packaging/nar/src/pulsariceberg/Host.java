package pulsariceberg;

/** The kind of JVM that the instance is in. */
enum Host {
    /** The process runtime, or a pod. */
    OWN_JVM,
    /** `sinks localrun`, which has no status to ask for. */
    LOCAL_RUNNER,
    /** The thread runtime. */
    WORKER;

    static Host current() {
        String main = System.getProperty("sun.java.command", "").split(" ", 2)[0];
        if (main.endsWith(".JavaInstanceMain")) {
            return OWN_JVM;
        }
        return main.endsWith(".LocalRunner") ? LOCAL_RUNNER : WORKER;
    }
}
