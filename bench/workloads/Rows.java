// Builds and drops generations of maps, on a pool of threads.
import java.util.ArrayDeque;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

public class Rows {
  public static void main(String[] arguments) {
    ArrayDeque<Map<Integer, String>> generations = new ArrayDeque<>();
    for (int round = 0; round < 12; round++) {
      generations.add(IntStream.range(0, 200_000).boxed().parallel().collect(Collectors.toMap(i -> i, i -> "row " + i)));
      if (generations.size() > 4) generations.remove();
    }
  }
}
