// Three methods that call one another, as many times as asked.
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
        for (int i = Integer.parseInt(arguments[0]); i > 0; i--)
            outer();
    }
}
