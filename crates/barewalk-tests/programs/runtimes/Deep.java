/** Spins at the bottom of a recursion. Argument: its depth. */
public class Deep {
  static volatile boolean spins;

  static int descend(int depth) {
    if (depth > 0) return descend(depth - 1) + 1;
    if (spins) System.out.println("ready");
    while (spins) {}
    return 0;
  }

  public static void main(String[] arguments) {
    for (int round = 0; round < 20000; round++) descend(20);
    spins = true;
    descend(Integer.parseInt(arguments[0]));
  }
}
