package pulsariceberg;

/** The engine's own words, as the exception that the runtime takes. A Java stack would only bury them. */
final class Notice extends Exception {
    private static final long serialVersionUID = 1;

    Notice(String text) {
        super(text, null, false, false);
    }
}
