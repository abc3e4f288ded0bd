package pulsariceberg;

/** An answer that the engine acts on. Any other exception is an outage, which it waits out. */
final class Refusal extends Exception {
    private static final long serialVersionUID = 1;

    /** The engine knows these by name. */
    enum Kind { NO_KEYS, DISCARD, FATAL }

    final Kind kind;

    Refusal(Kind kind, String text) {
        super(text, null, false, false);
        this.kind = kind;
    }
}
