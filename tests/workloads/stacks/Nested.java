// Three methods that call one another, for as many milliseconds as asked.
public class Nested {
    static long sink;

    static void inner() {
        for (int i = 0; i < 2000; i++)
            sink = sink * 31 + i;
    }

    static void middle() {
        for (int i = 0; i < 5; i++)
            inner();
    }

    static void outer() {
        for (int i = 0; i < 5; i++)
            middle();
    }

    public static void main(String[] arguments) {
        long end = System.currentTimeMillis() + Long.parseLong(arguments[0]);
        while (System.currentTimeMillis() < end)
            outer();
    }
}
