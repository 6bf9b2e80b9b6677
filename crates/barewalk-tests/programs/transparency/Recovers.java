/** Faults on purpose, as the JVM does for compiled null checks and for stack overflows. */
public class Recovers {
    static int length(String text) {
        return text.length();
    }

    static int descend(int depth) {
        return descend(depth + 1) + 1;
    }

    public static void main(String[] arguments) throws Exception {
        int caught = 0;
        for (int round = 1; round <= 300_000; round++) {
            try {
                length(round % 100_000 == 0 ? null : "text");
            } catch (NullPointerException expected) {
                caught++;
            }
        }
        try {
            descend(0);
        } catch (StackOverflowError expected) {
            caught++;
        }
        System.out.println("caught " + caught);
        System.out.println("done");
        System.in.readAllBytes();
        if (arguments.length > 0) {
            var field = sun.misc.Unsafe.class.getDeclaredField("theUnsafe");
            field.setAccessible(true);
            ((sun.misc.Unsafe) field.get(null)).putAddress(8, 0);
        }
    }
}
